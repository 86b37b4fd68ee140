import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import somsweep
from somsweep.engine import log
from support.sweeping import (
    COUNTING,
    SOMSWEEP,
    assert_same_values,
    some_done,
    stored,
    take_calls,
    until,
    write,
)

KILLS = int(os.environ.get("SOMSWEEP_TEST_KILLS", "5"))
SPEC = '[axes]\nalgorithm = "counting:add"\n{}\n[settings]\npause = {}'
# The wide spec's log then has 25 MB, which is too much to be read at once.
HEAVY = (
    COUNTING
    + """
    def heavy(*, a, seed, pause):
        import tempfile, numpy
        file = pathlib.Path(tempfile.gettempdir(), "model.bin")
        file.write_bytes(bytes([a, seed]) * 5000)
        raw = bytes([a]) * (8_000_000 if (a, seed) == (1, 7) else 1)
        weights = numpy.arange(35_000, dtype="f4") * a + seed
        large = {"weights": weights, "model": file, "raw": raw}
        return add(a=a, seed=seed, pause=pause) | large
"""
)
NARROW, WIDE = "a = [1, 2]\nseed = { count = 10 }", "seed = { count = 40 }\na = [3, 1, 2]"


@pytest.fixture(autouse=True)
def module(here):
    write("counting.py", COUNTING)


def spec(axes=NARROW, pause=0.0):
    return write("spec.toml", SPEC.format(axes, pause))


def start(**options):
    command = [*SOMSWEEP, "run", "spec.toml", "-o", "out", "--workers", "2"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """Finished folders of both specs."""
    folder = tmp_path_factory.mktemp("uninterrupted")
    write(folder / "counting.py", HEAVY)
    for name, axes in (("narrow", NARROW), ("wide", WIDE)):
        write(folder / "spec.toml", SPEC.format(axes, 0.02).replace("add", "heavy"))
        start(cwd=folder).communicate()
        (folder / "out").rename(folder / name)
    return folder


def await_a_random_moment(driver, chance, cells):
    """By the run's progress and not by the clock, so that a busy machine tries every phase too."""
    calls, count = Path("calls.txt"), chance.randint(1, cells)
    reached = chance.choice(
        [
            lambda: any(Path("out").glob(".somsweep-run*")),
            *[lambda: calls.exists() and calls.read_text().count("\n") >= count] * 3,
            Path("out/.cube-new").exists,
        ]
    )
    while driver.poll() is None and not reached():
        time.sleep(0.005)
    time.sleep(chance.uniform(0, 0.05))


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_loses_and_repeats_next_to_nothing(uninterrupted, seed):
    folder, chance = uninterrupted, random.Random(seed)
    if changing_the_spec := chance.random() < 0.4:
        shutil.copytree(folder / "narrow", "out")
    for name in ("counting.py", "spec.toml"):
        shutil.copy(folder / name, name)
    driver = start()
    await_a_random_moment(driver, chance, 100 if changing_the_spec else 120)
    victim = ["driver", "worker", signal.SIGINT, "all", signal.SIGTERM][seed % 5]
    alive = driver.poll() is None
    workers = psutil.Process(driver.pid).children(recursive=True) if alive else []
    chance.shuffle(workers)
    killed_at = time.time()
    if victim in ("driver", "all") or (victim == "worker" and not workers):
        driver.kill()
    if isinstance(victim, signal.Signals):
        driver.send_signal(victim)
    for worker in {"worker": workers[:1], "all": workers}.get(victim, []):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    driver.communicate(timeout=120)  # Workers share its standard error, so they have ended too.
    before = dict(take_calls())

    somsweep.run("spec.toml", "out", workers=2)

    assert_same_values(stored("out"), stored(folder / "wide"))
    a, repeat = chance.randint(1, 3), chance.randrange(40)
    files = somsweep.show("out", {"a": a, "seed": repeat}).files
    assert files["model"].read() == bytes([a, repeat]) * 5000
    assert somsweep.show("out", {"a": 1, "seed": 7}).files["raw"].read() == b"\1" * 8_000_000
    again = [cell for cell, _ in take_calls()]
    assert all(before.get(cell, killed_at) > killed_at - 2.5 for cell in again)
    assert len({*before, *again}) == (100 if changing_the_spec else 120)
    shutil.rmtree("out")


def test_a_kill_while_compacting_loses_nothing(uninterrupted):
    shutil.copytree(uninterrupted / "wide", "out")
    whole = stored("out")
    with subprocess.Popen([*SOMSWEEP, "compact", "out"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("out/.cells-new").exists():
            time.sleep(0.001)
        process.kill()
    assert_same_values(somsweep.open("out"), whole)
    assert somsweep.compact("out").kept == 120
    assert_same_values(stored("out"), whole)


def test_a_run_can_be_watched_but_not_joined_and_stops_cleanly(cli):
    spec(WIDE, pause=1)
    driver = start()
    until(some_done)
    assert somsweep.status("out").running["pid"] == driver.pid
    assert set(somsweep.open("out").status.values.flat) == {0, 1}
    second = cli("run", "spec.toml", "-o", "out")
    assert second.exit_code == 2 and f"process {driver.pid}" in second.stderr
    driver.terminate()
    messages = driver.communicate()[1]
    assert driver.returncode == 143 and "Traceback" not in messages
    assert somsweep.status("out").running is None
    assert_same_values(stored("out"), somsweep.open("out"))


def test_a_full_disk_stops_the_run_and_keeps_what_was_done():
    resource = pytest.importorskip("resource")
    spec(WIDE)
    driver = start(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep half a cache file.
    )
    messages = driver.communicate()[1]
    assert driver.returncode == 1 and "cannot write to out" in messages
    assert "Traceback" not in messages
    done = somsweep.status("out").done
    take_calls()
    assert (somsweep.run("spec.toml", "out", workers=0).status == 1).all()
    assert len(take_calls()) == 120 - done < 120


@pytest.mark.parametrize("lost", ["cube.zarr", "cube.zarr/total/c", "cube.zarr/status"])
def test_a_damaged_cube_is_rebuilt_from_the_log(lost):
    whole = somsweep.run(spec(), "out", workers=0)
    take_calls()
    shutil.rmtree(Path("out", lost))
    assert_same_values(somsweep.open("out"), whole)
    somsweep.run(spec(), "out", workers=0)
    assert_same_values(stored("out"), whole)
    assert take_calls() == []


def test_a_damaged_log_is_reported_once_and_the_rest_is_kept(caplog):
    whole = somsweep.run(spec(), "out", workers=0)
    take_calls()
    data = bytearray(Path("out/cells.somlog").read_bytes())
    data[data.index(b"curve_dim_0")] ^= 1
    Path("out/cells.somlog").write_bytes(data)
    assert_same_values(somsweep.run(spec(), "out", workers=0), whole)
    assert len(take_calls()) == 1
    somsweep.open("out")
    assert caplog.text.count("is damaged") == 1


def test_a_cube_without_its_log_opens_and_is_never_replaced():
    whole = somsweep.run(spec(), "out", workers=0)
    Path("out/cells.somlog").unlink()
    assert_same_values(somsweep.open("out"), whole)
    with pytest.raises(somsweep.InputError, match="would be replaced"):
        somsweep.run(spec(), "out", workers=0)


def test_a_newer_format_is_refused_and_left_alone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(log, "FORMAT_VERSION", log.FORMAT_VERSION + 1)
        somsweep.run(spec(), "out", workers=0)
    data = Path("out/cells.somlog").read_bytes()
    with pytest.raises(somsweep.InputError, match="newer somsweep"):
        somsweep.run(spec(), "out", workers=0)
    assert Path("out/cells.somlog").read_bytes() == data


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.binary(max_size=40), min_size=1, max_size=5), st.integers(0), st.booleans())
def test_a_flipped_or_cut_log_loses_only_the_records_it_touches(payloads, offset, cut):
    # A cut record with the mark in it cannot be told from damage that whole records follow.
    records = [{"data": payload.replace(b"somsweep", b"")} for payload in payloads]
    Path("log").unlink(missing_ok=True)
    frames = log.append(Path("log"), [record | {"body": record["data"]} for record in records])
    data = bytearray(Path("log").read_bytes())
    offset %= len(data)
    hit = next(n for n, frame in enumerate(frames) if offset < frame.end)
    data[offset] ^= 0x40
    Path("log").write_bytes(data[:offset] if cut else data)
    reader = log.Log(Path("log"))
    assert [record for _, record in reader] == records[:hit] + ([] if cut else records[hit + 1 :])
    assert bool(reader.damage) != cut
