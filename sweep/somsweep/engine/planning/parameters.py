"""Moved; this goes once nothing imports it."""

from somsweep.engine.parameters import BoundMethod as BoundMethod
