"""The method whose cells the log beside this file holds."""

import numpy as np
import pandas as pd

import somsweep


def varied(*, n, seed):
    if n == 3:
        raise somsweep.Refused("three is too many")
    print("cell", n, seed)
    return {
        "count": n,
        "noise": np.random.default_rng().random(),
        "word": "é" * n,
        "val": {"curve": ("epoch", np.arange(n, dtype="u1"))},
        "share": pd.Series([n, seed], ["a", "bc"[n - 1]]),
        "hit": pd.DataFrame({"at": np.arange(n), "name": ["x"] * n}),
        "model": bytes([n, seed]),
    }
