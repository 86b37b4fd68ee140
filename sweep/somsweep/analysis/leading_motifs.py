"""Moved to `somsweep.analysis.site_agreement`."""

from somsweep.analysis.site_agreement import Leader, leader_variables, leaders

__all__ = ["Leader", "leader_variables", "leaders"]
