"""Moved to `somsweep.analysis.cells`."""

from somsweep.analysis.cells import has_results, methods_solving

__all__ = ["has_results", "methods_solving"]
