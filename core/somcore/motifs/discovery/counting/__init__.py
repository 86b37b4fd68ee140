"""Judging motifs in many sequences: sites are counted against a control, and on held-out ones."""
