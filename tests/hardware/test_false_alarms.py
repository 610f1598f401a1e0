"""Alarms that other monitors have raised on sound machines. Each must stay quiet here."""

import pytest

from fixtures.simgpu.profiles import GEFORCE
from tests.hardware.machines import one_each, raised, recorded, simulated, stage_of
from tests.support import simulator

# What the GPU is called, and what it reports.
SOUND = {
    "an idle link at Gen 1": ("A", "pcie-generation=1,pcie-width=8,clock-limits=0x1"),
    "a power cap under load": ("B", "clock-limits=0x4,utilization=100,power=350000"),
    "a slowdown that only flashes": ("C", "clock-limits=once:0x68,utilization=100"),
    "a GeForce's missing counters": ("RTX 4090", GEFORCE),
    "no link number 12 on an A100": ("A100-SXM4", "nvlinks=12"),
    "no thermal margin": ("D", "temperature-margin=0,max-temperature=0,slowdown-temperature=0"),
    "no fabric manager": ("H100 80GB HBM3", "nvlinks=18,nvlinks-down=0x3ffff,fabric=1"),
    "errors that a reset has mended": ("E", "lifetime-uncorrected=9,rows=8,corrected=900"),
    "sleeping links": ("B200", "nvlinks=18,nvlinks-asleep=0xff,fabric=3,fabric-health=0x2a"),
    "no bridge": ("RTX 3090", "nvlinks=4,nvlinks-down=0xf"),
    "a T4 on eight lanes": ("Tesla T4", "utilization=100,pcie-width=8"),
    "a vGPU's link": ("GRID", "virtualization=2,utilization=100,pcie-generation=1"),
    "an idle laptop": ("RTX 4060 Laptop GPU", "clock-limits=0x21,power-limit=80000"),
    "readings that need root": ("F", "sram=error:4,recovery=error:4,ecc=error:25"),
    "counters that are all ones": ("G", "uncorrected=-1,rows=-1,remap-failed=-1"),
}
XID = "NVRM: Xid (PCI:0000:01:00): "
HOURS = 3600


@pytest.fixture(scope="module")
def sound_machine():
    names, readings = zip(*SOUND.values(), strict=True)
    return simulated(one_each(readings), COUNT=len(SOUND), NAME=",".join(names))


@simulator
@pytest.mark.parametrize(("index", "alarm"), list(enumerate(SOUND)))
def test_a_sound_gpu(index, alarm, sound_machine):
    assert stage_of(sound_machine).measured["gpus"][index]["name"] == SOUND[alarm][0]
    found = [f for f in sound_machine.findings if f.severity != "note"]
    assert [f.summary for f in found if f"GPU {index}" in f.summary] == []
    assert sound_machine.code == "quick_ok"


@simulator
def test_what_is_not_supported_is_unknown_and_not_zero(sound_machine):
    geforce = stage_of(sound_machine).measured["gpus"][3]
    assert [geforce[name] for name in ("ecc_uncorrected", "remap_failed", "nvlinks")] == [None] * 3


@simulator
def test_a_memory_query_that_is_not_supported():
    report = simulated(FAULT="nvml-memory=3")
    assert (raised(report), stage_of(report).status) == ([], "ok")


@simulator
def test_a_driver_without_the_newer_functions():
    report = simulated("nvlinks=4,clock-limits=0x4,recovery=error:3", "old-nvml")
    (gpu,) = stage_of(report).measured["gpus"]
    assert (gpu["temperature_c"], gpu["clock_limits"], gpu["fabric"]) == (41, ("power_cap",), None)
    assert (raised(report), gpu["nvlinks"]) == ([], ("active",) * 4)


@pytest.mark.parametrize(
    ("lines", "age_s", "gpu"),
    [
        pytest.param([XID + "45, Ch 00000008"] * 672, 60, {}, id="repeated Xid 45"),
        pytest.param([XID + "94, Contained", XID + "69, Class Error"], 60, {}, id="Xid 94 and 69"),
        pytest.param([XID + "13, x", XID + "31, x", XID + "43, x"], 5, {}, id="a program's own"),
        pytest.param([XID + "119, Timeout"], 20 * HOURS, {}, id="a stale Xid"),
        pytest.param([XID + "119, Timeout"], 60, {"recovery_action": 0}, id="a mended Xid"),
        pytest.param([XID + "145, RLW_REMAP Nonfatal XC0"], 60, {}, id="Xid 145, not fatal"),
        pytest.param(["NVRM: Xid (PCI:0000:09:00): 119, x"], 60, {}, id="another GPU's Xid"),
    ],
)
def test_a_harmless_kernel_log(lines, age_s, gpu):
    report = recorded(gpu, log=lines, age_s=age_s)
    assert (raised(report), stage_of(report).status) == ([], "ok")


def test_a_flood_is_one_finding():
    flood = [XID + f"95, pid={n}, Uncontained" for n in range(2000)]
    assert raised(recorded({}, log=flood)) == [("gpu_needs_reset", "warning")]


def test_links_that_every_like_gpu_leaves_unwired():
    gpu = {"name": "Tesla V100-SXM2", "nvlinks": ["active"] * 4 + ["inactive"] * 2}
    assert raised(recorded(gpu, gpu)) == []


@pytest.mark.parametrize("name", ["Tesla V100-SXM2-32GB", "NVIDIA H800", "NVIDIA A100 80GB PCIe"])
def test_unwired_links_of_a_gpu_that_is_alone_in_its_container(name):
    assert raised(recorded({"name": name, "nvlinks": ["active"] * 4 + ["inactive"] * 2})) == []
