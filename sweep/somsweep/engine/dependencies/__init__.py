"""What each cell used, observed as it runs, and whether any of that has changed since."""
