import gc

import numpy as np

import somsweep
from somsweep.engine import fetching
from support.sweeping import write


def test_a_worker_fetches_only_what_is_asked_and_keeps_the_recent(monkeypatch):
    monkeypatch.setattr(fetching, "FETCH_BYTES", 20)
    monkeypatch.setattr(fetching, "WORKER_BYTES", 30)
    sent = []

    def driver(keys):
        found = fetching.first_few(keys, lambda key: key.encode() * 10)
        sent.append("".join(found))
        return found

    cache = fetching.CachedFetch(driver)
    answers = ["".join(cache(list(keys))) for keys in ("abc", "c", "a", "d", "ac", "b")]
    assert answers == ["ab", "c", "a", "d", "ac", "b"]
    assert sent == ["ab", "c", "d", "b"]


def test_a_runner_lets_go_of_old_datasets_and_every_cell_gets_its_own(here):
    def census(dataset, *, seed):
        held = sum(type(thing) is type(dataset) for thing in gc.get_objects()) if not seed else 0
        return {"length": len(dataset.sequences[0]), "held": held}

    for number in range(30):
        write(f"inputs/{number:02}.fa", f">x\n{'A' * (2_000_000 + number)}")
    axes = {"algorithm": [census], "seed": {"count": 2}}
    spec = {"datasets": {"all": {"sequences": "inputs/*.fa"}}, "axes": axes}
    cube = somsweep.run(spec, "out", workers=1).squeeze()
    assert (2_000_000 + np.arange(30) == cube.length.values.T).all()
    assert 1 <= cube.held.max() <= 10
