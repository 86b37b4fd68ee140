"""Superseded by `somsweep.render.wording`."""

from somsweep.render.wording import listing as listing
