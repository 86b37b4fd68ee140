"""Names that work as files on every system, for a cube's variables and a cell's files."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import count
from unicodedata import normalize

# The attribute of a stored cube that gives the real names of what is stored under others, as JSON.
ORIGINAL_NAMES = "original_names"

_MOST_BYTES = 200
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(?= *(\.|$))", re.IGNORECASE)


def portable_names(names: Iterable[str]) -> dict[str, str]:
    """A name for each that Windows, macOS, Zarr and NetCDF all accept, and tell from the others.

    A name that needs no change keeps it, unless an earlier one differs from it only in case.
    """
    safe = {name: _safe(name) for name in names}
    taken, portable = {"zarr.json"}, {}
    for name in sorted(safe, key=lambda name: safe[name] != name):
        numbered = (safe[name] if number == 1 else f"{safe[name]}_{number}" for number in count(1))
        portable[name] = next(free for free in numbered if free.casefold() not in taken)
        taken.add(portable[name].casefold())
    return portable


def renaming(portable: Mapping[str, str]) -> dict[str, str]:
    """The attribute that undoes `portable_names`, if it changed any."""
    changed = {stored: name for name, stored in portable.items() if stored != name}
    return {ORIGINAL_NAMES: json.dumps(changed)} if changed else {}


def _safe(name: str) -> str:
    name = re.sub(r"[^\w .+-]", "_", normalize("NFC", name))
    name = name.encode()[:_MOST_BYTES].decode(errors="ignore")
    name = re.sub(r"^\W|[ .]$|^$", "_", name)
    name = re.sub(r"^__+", "_", name)  # Zarr reserves these.
    return _WINDOWS_DEVICE.sub(r"\g<0>_", name, 1) if _WINDOWS_DEVICE.match(name) else name
