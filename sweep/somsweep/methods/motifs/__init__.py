"""Motif finders as methods of the ``motifs`` problem."""
