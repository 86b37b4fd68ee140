"""Users' functions: finding them, sending them to workers and noticing edits."""
