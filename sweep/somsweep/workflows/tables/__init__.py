"""``somsweep table``: a cube's statistics, laid out for reading."""
