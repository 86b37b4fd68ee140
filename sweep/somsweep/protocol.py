"""What the engine knows of the things it runs: a method is a function, and a problem scores it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from numpy.typing import ArrayLike
from pydantic import AfterValidator, BaseModel, ValidationInfo

from somcore.errors import InputError
from somcore.errors import Refused as Refused
from somcore.settings import Estimator

Data = TypeVar("Data")
Function = TypeVar("Function", bound=Callable[..., Any])

# A cell's results by name. Each is a number, a string, an array, a `Table`, an
# ``xarray.DataArray``, or ``(dimensions, array)`` as xarray writes a variable.
Results = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """Rows whose number varies between cells, as columns of one length.

    The cube stores table ``site`` flat, as ``site_<column>`` along a dimension ``site``, and
    gives each cell its ``site_offset`` and ``site_count``.

    Parameters
    ----------
    columns
        By name, a list or a flat array of numbers or text, each of shape (rows,).

    Examples
    --------
    >>> import somsweep
    >>> def squares(*, n):
    ...     return {"square": somsweep.Table({"value": [i * i for i in range(n)]})}
    >>> cube = somsweep.run({"axes": {"algorithm": [squares], "n": [2, 3]}}, "results", workers=0)
    >>> somsweep.rows(cube.sel(n=3), "square").value.tolist()
    [0, 1, 4]
    """

    columns: Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Declaration:
    """What `method` records about a function."""

    problem: str = "plain"
    version: int | Callable[..., str] | None = None
    settings: type[Estimator] | None = None
    without: Sequence[str] = ()
    takes: Callable[[Mapping[str, Any]], Iterable[str]] | None = None
    supervised: bool = False
    metrics: Mapping[str, str] = field(default_factory=dict)
    needs: Mapping[str, Callable[..., Any] | str] = field(default_factory=dict)


def method(
    problem: str = "plain",
    *,
    version: int | Callable[..., str] | None = None,
    settings: type[Estimator] | None = None,
    without: Sequence[str] = (),
    takes: Callable[[Mapping[str, Any]], Iterable[str]] | None = None,
    supervised: bool = False,
    metrics: Mapping[str, str] | None = None,
    needs: Mapping[str, Callable[..., Any] | str] | None = None,
) -> Callable[[Function], Function]:
    """Say how a function is swept. An undecorated function is a plain method.

    A parameter named ``spec_folder`` gets the spec's folder, which identifies no cell.

    Parameters
    ----------
    problem
        What reads its inputs and scores its output: ``plain``, ``motifs`` or ``families``.
    version
        A number that you raise whenever its results change. Without one, its code is watched
        for edits. For an outside program, a function that returns the program's version, or
        raises `InputError` if it is missing; it is called where the cells run, before any does,
        with those of the fixed settings that it names.
    settings
        An estimator whose settings the function takes as ``**settings``.
    without
        Those of the estimator's settings that it does not take.
    takes
        Given the spec's fixed settings, the names that the function takes in its ``**keywords``.
    supervised
        Whether it is shown the labels of its training items.
    metrics
        Which way each of its results is better, as in ``{"regret": "lower", "reward": "higher"}``.
        The spec's ``[metrics]`` overrides this.
    needs
        The stages that run before it, by the parameter that gets each one's results, as in
        ``{"model": train}``. A stage is a function, a built-in method's name, ``module:function``
        or a label of the spec's ``algorithm``. It runs once for each combination of its own axes.

    Returns
    -------
    callable
        A decorator, which marks the function and otherwise leaves it as it is.

    Examples
    --------
    >>> import somsweep
    >>> @somsweep.method(version=1, metrics={"regret": "lower"})
    ... def play(*, rate: float):
    ...     return {"regret": abs(rate - 0.5)}
    >>> somsweep.run({"axes": {"algorithm": [play], "rate": 1}}, "results", workers=0).regret.item()
    0.5
    """
    if callable(problem):
        raise InputError("write @somsweep.method(), with its brackets")
    declaration = Declaration(
        problem, version, settings, without, takes, supervised, metrics or {}, needs or {}
    )

    def declare(function: Function) -> Function:
        function.__somsweep__ = declaration  # type: ignore[attr-defined]
        return function

    return declare


def declaration_of(function: Callable[..., Any]) -> Declaration:
    """A partial has that of its function, unless it has its own."""
    inherited = declaration_of(function.func) if isinstance(function, partial) else Declaration()
    return getattr(function, "__somsweep__", inherited)


def _existing(path: Path, info: ValidationInfo) -> Path:
    path = Path((info.context or {}).get("folder", ""), path.expanduser())
    if not path.exists():
        raise InputError(f"there is no file {path}")
    return path


def _no_folder(path: Path) -> Path:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and should be a file")
    return path


# In a problem's `Entry`, paths relative to the spec.
InputPath = Annotated[Path, AfterValidator(_existing)]
InputFile = Annotated[InputPath, AfterValidator(_no_folder)]


class Problem(Generic[Data]):
    """Reads a kind of dataset, shows a method its share of it, and scores what comes back.

    `load`, `digest`, `describe` and `labels` run on the driver, `run` on a worker. ``Data`` travels
    there once, pickled, and stays, so work that cells share may be cached on it.
    """

    version: ClassVar[int] = 1  # Raised whenever its scores change.
    Entry: ClassVar[type[BaseModel]]  # The keys of a ``[datasets.NAME]`` table.
    variables: ClassVar[Mapping[str, str]] = {}  # The description of each cube variable.

    def load(self, entry: Any) -> Data:
        """Read and validate one dataset's files."""
        raise NotImplementedError

    def digest(self, data: Data) -> str:
        """A hash of all that a result can depend on, and never of a path or a name."""
        raise NotImplementedError

    def describe(self, data: Data) -> Results:
        """What the cube keeps of the dataset itself, as variables along ``dataset`` alone."""
        return {}

    def labels(self, axis: str, rule: Mapping[str, Any], data: Data) -> Sequence[Any]:
        """This dataset's labels for an axis written as a rule, such as ``around_known_width``."""
        raise InputError(f"{axis} = {dict(rule)}: these methods know no such rule")

    # ``run(train, data, /)`` computes one cell: it calls ``train(dataset)`` and turns the output
    # into results. Its keyword-only parameters, such as ``fold``, are axes and settings of every
    # method of this problem; one named ``seed`` gets the cell's seed too.
    run: Callable[..., Results]
