"""Moved; this goes once nothing imports it."""

from somsweep.engine.methods import Method as Method
