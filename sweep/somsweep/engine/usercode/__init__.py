"""Users' functions: finding them, telling them from libraries, and sending them to workers."""
