"""Maps whose neurons are fully connected HMMs, as in the SOHMMM paper."""
