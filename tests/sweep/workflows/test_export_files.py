"""Results that travel: Parquet, NetCDF, and a cube at a URL."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import somsweep
from somsweep.workflows import export
from support.sweeping import write

pytestmark = pytest.mark.usefixtures("here")


def wide(*, rate, depth, seed):
    return {
        "val/loss": rate + seed,
        "note": "=é" * seed,
        "mask": ("bit", np.array([True, False])),
        "curve": ("epoch", np.arange(1 + seed, dtype=np.float16)),
        "hit": pd.DataFrame({"at": np.arange(2 * seed), "seed": ["s"] * 2 * seed}),
    }


def narrow(*, seed):
    return wide(rate=0, depth=0, seed=seed)


@pytest.fixture
def cube():
    axes = {"algorithm": [narrow, wide], "both": {"rate": [1, 2], "depth": [3, 4]}}
    return somsweep.run({"axes": axes | {"seed": [0, 1, 2]}}, "out", workers=0)


@pytest.mark.parametrize(("what", "rows"), [("cells", 9), ("hit", 18), ("curve", 18), ("mask", 18)])
def test_parquet_holds_what_export_returns(cube, cli, monkeypatch, what, rows):
    pytest.importorskip("pyarrow")
    expected = somsweep.export(cube, what)
    monkeypatch.setattr(export, "_ROWS_AT_A_TIME", 3)
    assert cli("export", what, "out", "-o", "x.parquet").exit_code == 0
    assert len(expected) == rows and expected.columns.is_unique
    assert pd.read_parquet("x.parquet").to_csv() == expected.to_csv()
    assert len(cli("export", what, "out").stdout.splitlines()) == 1 + rows


def test_netcdf_holds_the_cube(cube, cli):
    pytest.importorskip("h5netcdf")
    for _ in range(2):  # It may replace its own file.
        assert cli("export", "cube", "out", "-o", "x.nc").exit_code == 0
    written = xr.load_dataset("x.nc", engine="h5netcdf").drop_vars(["bit", "epoch"])
    xr.testing.assert_equal(written, cube.rename({"val/loss": "val_loss"}))
    assert written["mask"].dtype == bool and written.attrs["spec"] == cube.attrs["spec"]


def test_a_users_file_is_never_replaced(cube, cli):
    write("mine.csv", "a,b")
    assert cli("export", "cells", "out", "-o", "mine.csv").exit_code == 2
    assert Path("mine.csv").read_text() == "a,b"


@pytest.mark.parametrize("command", [["run", "spec.toml"], ["merge", "out"], ["report", "out"]])
def test_a_url_is_refused_as_a_place_to_write(cube, cli, command):
    write("spec.toml", '[axes]\nalgorithm = "math:sqrt"')
    result = cli(*command, "-o", "s3://bucket/x.html")
    assert result.exit_code == 2 and "URL" in result.stderr and not Path("s3:").exists()


@pytest.fixture
def bucket(monkeypatch):
    """An S3 server on loopback, and clients that know of no other."""
    s3fs, server = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    running = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    running.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{running.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": "none",
        "SHARED_CREDENTIALS_FILE": "none",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    files = s3fs.S3FileSystem(skip_instance_cache=True)
    files.mkdir("lab")
    yield files
    running.stop()


def test_the_analysis_commands_read_a_cube_from_s3(cube, cli, bucket):
    bucket.put("out/cube.zarr", "lab/sweep/cube.zarr", recursive=True)
    commands = [["query", "{}", "val/loss", "--mean", "seed"], ["export", "hit", "{}"]]
    expected = [cli(*(word.format("out") for word in command)).stdout for command in commands]
    shutil.rmtree("out")
    for command, text in zip(commands, expected, strict=True):
        assert text and cli(*(w.format("s3://lab/sweep/cube.zarr") for w in command)).stdout == text
    assert cli("report", "s3://lab/sweep").exit_code == 0 and Path("report.html").exists()
    assert "cannot be read" in cli("query", "s3://lab/none", "x").stderr
    assert not Path("s3:").exists()
