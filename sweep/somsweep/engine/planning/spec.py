"""Moved; this goes once nothing imports it."""

from somsweep.engine.spec import SpecSource as SpecSource
