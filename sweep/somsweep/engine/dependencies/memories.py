"""Seeing whether the user's code has kept anything in memory, such as a file's content."""

from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Generic, TypeVar

from somsweep.engine.usercode.contents import Memory, public_items

Holder = TypeVar("Holder", bound=Hashable)


class Memories(Generic[Holder]):
    """The places where something could be kept: modules, functions, and the process itself."""

    def __init__(self) -> None:
        self._contents: dict[Holder, Callable[[], object]] = {}
        self._unknowable: set[Holder] = set()
        self._before: dict[Holder, str | None] | None = None

    def add(self, holder: Holder, contents: Callable[[], object]) -> None:
        self._contents[holder] = contents
        if self._before is not None:
            self._before[holder] = self._digest(holder)

    def add_module(self, holder: Holder, module: ModuleType) -> None:
        def contents() -> object:
            # Importing a submodule binds it here. Only a lazy package lets code rely on that.
            lazy, prefix = "__getattr__" in vars(module), f"{module.__name__}."
            return [
                (name, value)
                for name, value in public_items(module)
                if lazy or not (isinstance(value, ModuleType) and value.__name__ == prefix + name)
            ]

        self.add(holder, contents)

    def remember(self) -> None:
        """Note how things are now, unless that has been done since `changed` was last asked."""
        if self._before is None:
            self._before = {}
            self._before = {holder: self._digest(holder) for holder in list(self._contents)}

    def changed(self) -> list[Holder]:
        """Those that have changed since `remember`, or that may have."""
        before, self._before = self._before or {}, None
        return [h for h, digest in before.items() if digest is None or digest != self._digest(h)]

    def _digest(self, holder: Holder) -> str | None:
        if holder not in self._unknowable:
            try:
                return Memory(self._contents[holder]()).digest
            except Exception:  # Looking through an object runs its class's code.
                self._unknowable.add(holder)
        return None
