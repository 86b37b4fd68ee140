"""Moved to `somsweep.analysis.metrics`."""

from somsweep.analysis.metrics import seed_agreement

__all__ = ["seed_agreement"]
