"""Judging motifs in few sequences: every window is weighed against a model of the background."""
