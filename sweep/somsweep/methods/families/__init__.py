"""Methods of the ``families`` problem, and the types that they take and return."""

from somsweep.problems.families import FamilyDataset, Placement

__all__ = ["FamilyDataset", "Placement"]
