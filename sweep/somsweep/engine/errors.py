"""The error for a run that is stopped by its machine or cluster, and not by bad input."""


class Stopped(RuntimeError):
    """A run cannot go on, as when the disk is full. Finished cells are kept.

    Examples
    --------
    >>> import somsweep
    >>> try:
    ...     cube = somsweep.run({"axes": {"algorithm": [lambda: 1]}}, "results", workers=0)
    ... except somsweep.Stopped:
    ...     cube = somsweep.open("results")  # What had finished by then.
    >>> cube.status.item()
    1
    """
