"""The search of ``discover``: `few` sequences are modelled, and in `many` the sites are counted."""
