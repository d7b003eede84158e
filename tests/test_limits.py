"""The limits of containers, on made-up trees of control groups, and those of Windows."""

import concurrent.futures
import os
import sys
from types import SimpleNamespace

import pytest

from fastdp import cgroups, memory
from fastdp.kernels import threads
from fastdp.lab import grids

MIB = 2**20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out a machine of 64 cores, from this process's groups and the files of all groups."""

    def lay_out(groups, files):
        for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
            path = (tmp_path / "sys/fs/cgroup" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        threads._quota.cache_clear()

    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    yield lay_out
    threads._quota.cache_clear()


def old_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "125000 50000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "8 1", "a/cpu.max": "4 1", "c/cpu.max": "1 1"}, 4),
        ("3:cpu,cpuacct:/docker/f00\n0::/", old_quota("cpu,cpuacct", 300_000), 3),
        ("3:cpuacct,cpu:/job", old_quota("cpu/job", 500_000) | old_quota("cpu", -1), 5),
        ("3:cpuset:/job\n1:cpu:/", old_quota("cpu/job", 500_000) | old_quota("cpu", -1), 64),
        ("0::/", {"cpu.max": ""}, 64),
        ("nonsense", {}, 64),
    ],
)
def test_the_default_thread_count_keeps_to_the_quota(system, groups, files, cores):
    system(groups, files)
    assert threads.default_threads() == cores


def test_the_memory_limit_of_every_enclosing_group_counts(system):
    files = {"jobs/7/step/memory.max": "max", "jobs/7/memory.max": 1000, "jobs/8/memory.max": 5}
    files |= {"memory.max": 3000, "memory/old/memory.limit_in_bytes": 2000}
    system("5:cpu:/other\n4:memory:/old\n0::/jobs/7/step", files)
    assert sorted(cgroups.memory_limits()) == [(1000, None), (2000, None), (3000, None)]


def stat(**mib):
    return "\n".join(f"{name} {size * MIB}" for name, size in mib.items())


# Of 9,000 MiB, 8,990 are in use and 70 of those can be reclaimed. Files in memory cannot.
CROWDED = {
    "0::/": {
        "memory.max": 9000 * MIB,
        "memory.current": 8990 * MIB,
        "memory.stat": stat(
            file=560, shmem=500, active_file=20, inactive_file=40, slab_reclaimable=10
        ),
    },
    "4:memory:/docker/f00": {
        "memory/memory.limit_in_bytes": 9000 * MIB,
        "memory/memory.usage_in_bytes": 8990 * MIB,
        "memory/memory.stat": stat(
            inactive_file=1, total_cache=570, total_active_file=30, total_inactive_file=40
        ),
    },
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize("groups", CROWDED)
def test_what_the_rest_of_a_container_holds_is_not_available(system, groups):
    system(groups, CROWDED[groups])
    assert memory.available() == 80 * MIB
    memory.require(79 * MIB, "a job")
    with pytest.raises(MemoryError, match=r"only 0\.08 GiB"):
        memory.require(100 * MIB, "a job")


@pytest.mark.parametrize(
    ("platform", "quota", "workers", "started"),
    [
        ("linux", "max", None, 64),
        ("linux", 3, None, 3),
        ("win32", "max", None, 61),
        ("win32", "max", 70, 61),
    ],
)
def test_a_grid_starts_no_more_workers_than_it_may(
    system, platform, quota, workers, started, tmp_path, monkeypatch
):
    class Started(Exception):
        pass

    def pool(count, **_):
        raise Started(count)

    system("0::/", {"cpu.max": f"{quota} 1"})
    monkeypatch.setattr(grids, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(concurrent.futures, "ProcessPoolExecutor", pool)
    with pytest.raises(Started, match=f"^{started}$"):
        grids.run_grid(tmp_path / "runs.csv", [5], seeds=range(100), workers=workers)
