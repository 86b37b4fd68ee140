"""What ``somsweep cluster`` and its cells send each other: NumPy's ``.npz``, with no pickles."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack(arrays: Mapping[str, Any], **plain_data: Any) -> bytes:
    """The same content always gives the same bytes, so it can identify a cell."""
    file = io.BytesIO()
    text = np.frombuffer(json.dumps(plain_data).encode(), np.uint8)
    np.savez(file, **{"plain_data": text, **arrays})
    return file.getvalue()


def unpack(content: bytes) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        arrays = dict(file)
    return arrays, json.loads(arrays.pop("plain_data").tobytes())


def fields_of(kind: Any, arrays: Mapping[str, Any]) -> Any:
    """The named tuple ``kind``, from the arrays that have its fields' names."""
    return kind._make(arrays[name] for name in kind._fields)
