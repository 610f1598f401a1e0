"""Whose GPU a burn may load, and with how many cores."""

import os
import subprocess
import sys

import pytest

from fixtures import simgpu
from fixtures.hosts import Host
from fixtures.simgpu.profiles import PROFILES
from probe_worker.burn import timing
from tests.support import ROOT, linux, simulator

ADMISSION = """
import ctypes, os
from probe_worker.burn import admission, sensors
from probe_worker.machine import libcuda
ctypes.CDLL("libcuda.so.1").cuInit(0)
total, used = (int(os.environ.get("SIMGPU_" + name, 0)) for name in ("MEM_MIB", "USED_MIB"))
read = sensors.Sensors(None, "0000:01:00.0", libcuda.instance_uuid())
print(admission.is_in_use(read, total - used, total))
"""


def is_in_use(scenario, **settings):
    env = {**os.environ, **simgpu.variables(scenario, **settings)}
    said = subprocess.check_output([sys.executable, "-c", ADMISSION], env=env, cwd=ROOT, text=True)
    return {"True\n": True, "False\n": False}[said]


@simulator
@pytest.mark.parametrize("profile", PROFILES)
def test_a_real_machine_is_admitted_at_rest_and_not_with_a_job(profile):
    assert not is_in_use(profile)
    assert is_in_use(f"{profile}-busy", HEALTH="utilization=7")  # As while ffmpeg encodes.


@simulator
@pytest.mark.parametrize(
    ("processes", "used_mib", "utilization", "in_use"),
    [
        pytest.param("G=410,G=451,C+G=183", 3534, 0, False, id="a desktop with a browser"),
        pytest.param("G=410,C=160,C+G=183", 3534, 0, True, id="and a small job"),
        pytest.param("G=200,C+G=6000", 6200, 0, True, id="a renderer that holds much"),
        pytest.param("C+G=-1", 12000, 0, True, id="the same under Windows"),
        pytest.param("C+G=25", 596, "once:100", False, id="one high reading"),
        pytest.param("C+G=900", 1000, 90, True, id="a game"),
        pytest.param("", 500, 90, True, id="a job outside this container"),
        pytest.param("", 9000, 0, True, id="the same, waiting"),
    ],
)
def test_a_desktop_is_not_a_job(processes, used_mib, utilization, in_use):
    settings = {"PROCESSES": processes, "USED_MIB": used_mib, "MEM_MIB": 16376}
    assert is_in_use("healthy", HEALTH=f"utilization={utilization}", **settings) == in_use


@linux
@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/pod/own", {"pod/cpu.max": "50000 100000", "pod/own/cpu.max": "max 100000"}, 0.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/hidden", {"cpu,cpuacct/cpu.cfs_quota_us": "25000"}, 0.25),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, None),
    ],
)
def test_a_containers_quota_counts_as_its_cores(group, files, cores, tmp_path):
    tree = Host(tmp_path).file("proc/self/cgroup", group)
    for name, content in {"cpu,cpuacct/cpu.cfs_period_us": "100000", **files}.items():
        tree.file(f"sys/fs/cgroup/{name}", content)
    assert timing.usable_cores(str(tmp_path)) == (cores or len(os.sched_getaffinity(0)))
