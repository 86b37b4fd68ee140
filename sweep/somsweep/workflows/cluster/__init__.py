"""``somsweep cluster``: sequence families on a map, with their files and page."""
