"""From a cube to numbers. Nothing here draws, lays out or writes anything."""
