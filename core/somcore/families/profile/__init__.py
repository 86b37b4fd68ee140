"""Profile HMMs as neurons: how they start, train and score sequences."""
