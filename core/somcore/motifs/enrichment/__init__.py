"""How much commoner a matrix's sites are in one set of sequences than in another."""
