"""``somsweep discover``: the motifs that survive a sweep, with their files and page."""
