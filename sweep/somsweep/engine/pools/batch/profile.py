"""Moved; this goes once nothing imports it."""

from somsweep.engine.job_profile import Profile as Profile
