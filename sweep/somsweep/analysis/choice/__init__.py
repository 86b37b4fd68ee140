"""Choosing a setting: the best, those tied with it, and the repeats that it will take."""
