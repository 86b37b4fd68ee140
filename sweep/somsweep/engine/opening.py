"""Moved to `somsweep.engine.cube`."""

from somsweep.engine.cube import open as open
