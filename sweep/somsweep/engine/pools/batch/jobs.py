"""Moved; this goes once nothing imports it."""

from somsweep.engine.jobs import Jobs as Jobs
