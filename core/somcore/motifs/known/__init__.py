"""Known motifs: loading a database of them, and naming a new motif after its closest match."""
