"""Moved; this goes once nothing imports it."""

from somsweep.engine.axes import read_axis as read_axis
