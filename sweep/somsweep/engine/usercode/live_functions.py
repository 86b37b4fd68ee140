"""Sending a function that was handed over live, as from a notebook, to workers."""

import functools
import io
import sys
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle

_CachedFunction = type(functools.cache(abs))


def pickled_by_value(thing: object, modules: Collection[str]) -> bytes:
    """A pickle that holds what it uses of these modules, so that workers need not have them."""
    registered = cloudpickle.list_registry_pickle_by_value()
    added = [sys.modules[name] for name in modules if name in sys.modules.keys() - registered]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file := io.BytesIO(), modules).dump(thing)
        return file.getvalue()
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, modules: Collection[str]) -> None:
        super().__init__(file)
        self._modules = modules

    def reducer_override(self, thing: Any) -> Any:
        # cloudpickle sends these by name, and a worker has no notebook to look the name up in.
        if type(thing) is _CachedFunction and thing.__module__ in self._modules:
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)
