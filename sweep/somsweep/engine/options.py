"""The options of a run, which `somsweep.run` describes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from distributed import Client

    from somsweep.engine.selection import Selection

Edited = Literal["keep", "recompute"]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    client: "Client | None" = None
    workers: int | None = None
    cluster: str | PathLike[str] | None = None
    scheduler: str | None = None
    sel: "Selection | None" = None
    paths: Mapping[str, str | PathLike[str]] | None = None
    edited: Edited | None = None
    recompute: bool = False
    budget: float | str | timedelta | None = None
    race: str | None = None
    race_over: str | None = None
    race_mean: str | Iterable[str] = ()
    race_tolerance: float = 0
    fail_fast: bool = False
    dashboard: bool = False
    progress: bool = True

    @property
    def uses_local_runners(self) -> bool:
        """Whether this process starts the runners itself, which it can do while it plans."""
        elsewhere = self.client or self.cluster or self.scheduler or self.dashboard
        return self.workers != 0 and not elsewhere
