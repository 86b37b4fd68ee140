"""Reading and checking a spec, and turning it into a plan."""
