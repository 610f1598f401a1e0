"""No command raises an alarm on a sound real machine, at rest or with a job on it."""

import json
import sys

import pytest

from fixtures import simgpu
from fixtures.simgpu.profiles import PROFILES
from tests.hardware.machines import raised, recorded, simulated, stage_of
from tests.health.serving import serving
from tests.support import PROGRAMS, ROOT, TORCH_PYTHON, report_of, run, simulator, valid, watch

STATES = [f"{profile}{state}" for profile in PROFILES for state in ("", "-busy")]
BUSY = {"utilization_percent": 100, "pcie_generation": 4, "max_pcie_generation": 4}


def alarms(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] != "note"]


@simulator
@pytest.mark.parametrize("machine", STATES)
def test_its_readings(machine):
    report = simulated(scenario=machine, all_devices=True)
    assert (report.code, stage_of(report).status, raised(report)) == ("quick_ok", "ok", [])


@simulator
@pytest.mark.rig
@pytest.mark.parametrize("machine", STATES)
def test_health_explain_serve_and_devices(machine, tmp_path):
    env = {**simgpu.variables(machine), "XDG_RUNTIME_DIR": str(tmp_path)}
    saved = tmp_path / "report.json"
    options = ("--quick", "--all-devices", "--convention", "nagios", "--details", "--output", saved)
    assert run("health", "--python", TORCH_PYTHON, *options, env=env).returncode == 0
    assert alarms(json.loads(run("explain", saved, "--json").stdout)) == []
    with serving(tmp_path, fault=env.get("SIMGPU_FAULT", ""), env=env) as server:
        assert server.becomes(200, "quick_ok")
    listed = json.loads(run("devices", "--python", sys.executable, "--json", env=env).stdout)
    assert len(valid(listed, "inventory")["devices"]) == int(env["SIMGPU_COUNT"])
    assert (listed["status"], set(alarms(listed))) == ("ok", {"torch_missing"})


@simulator
@pytest.mark.rig
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.long
def test_burn_and_a_watched_job(profile, tmp_path):
    # The simulator's memory is the host's, so a burn gets little of it.
    mib = 700 if profile == "gb10" else 128  # Of an integrated GPU it tests a fixed amount.
    small = {"MEM_MIB": mib, "USED_MIB": 0, "COUNT": 1, "STATE": tmp_path}
    burn = ("burn", "--python", TORCH_PYTHON, "--seconds", 1, "--size", 64)
    assert alarms(report_of(*burn, env=simgpu.variables(profile, **small))) == []
    assert alarms(report_of(*burn, env=simgpu.variables(f"{profile}-busy", **small))) == [
        "device_busy"
    ]
    job = watch(PROGRAMS / "train.py", "--device", "cuda", env=simgpu.variables(f"{profile}-busy"))
    assert (job["code"], alarms(job)) == ("program_ok", [])


@simulator
@pytest.mark.rig
def test_a_fleet_of_them_all():
    via = f"{sys.executable} -m fixtures.simgpu {{node}}"
    options = ("--nodes", ",".join(STATES), "--via", via, "--quick", "--all-devices", "--json")
    fleet = json.loads(
        run("fleet", "--jobs", 3, "--python", TORCH_PYTHON, *options, cwd=ROOT).stdout
    )
    found = [(report["code"], alarms(report)) for report in valid(fleet, "batch")["reports"]]
    assert found == [("quick_ok", [])] * len(STATES)


@pytest.mark.parametrize(
    ("name", "widths", "slot", "narrow"),
    [
        ("Quadro P2000", [8], None, False),
        ("NVIDIA GeForce RTX 2080", [8, 8], 8, False),
        ("NVIDIA GeForce RTX 2080", [4, 16, 16], 4, False),
        ("NVIDIA GeForce RTX 2080", [8], 16, True),
        ("NVIDIA GeForce RTX 2080", [8, 16], None, False),
        ("NVIDIA A100-SXM4-40GB", [8, 16, 16, 16], None, True),
        ("NVIDIA L40S", [8], 16, False),
        ("NVIDIA GeForce RTX 3060 Laptop GPU", [8], 16, False),
        ("NVIDIA GB10", [1], 16, False),
    ],
)
def test_a_link_is_held_against_its_slot_or_else_against_like_gpus(name, widths, slot, narrow):
    gpus = [
        {**BUSY, "name": name, "pcie_width": width, "max_pcie_width": 16, "slot_pcie_width": slot}
        for width in widths
    ]
    assert raised(recorded(*gpus)) == ([("pcie_degraded", "warning")] if narrow else [])
