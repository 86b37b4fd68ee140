import pytest

from somsweep.engine.pools import machine
from support.sweeping import write

VERSION_1 = {
    "membership": "4:memory:/job/step\n3:cpu,cpuacct:/job",
    "memory/job/memory.limit_in_bytes": "100000000",
    "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "250000",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
}
VERSION_2 = {
    "membership": "0::/job/step",
    "job/memory.max": "100000000",
    "job/step/memory.max": "max",
    "job/cpu.max": "max 100000",
    "job/step/cpu.max": "250000 100000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_tightest_control_group_sets_the_limits(here, monkeypatch, files):
    for name, text in files.items():
        write(name, text)
    monkeypatch.setattr(machine, "_CGROUPS", here)
    monkeypatch.setattr(machine, "_MEMBERSHIP", here / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.usable_cores(), machine.usable_memory()) == (3, 90_000_000)
