"""Moved; this goes once nothing imports it."""

from somsweep.engine.inputs import Loaded as Loaded
