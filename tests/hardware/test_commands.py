"""The hardware check in `health`, `serve`, `devices` and `fleet`."""

import json
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fixtures import simgpu
from kernodeck._check.health import health_of
from kernodeck._commands.fleet import render
from kernodeck._fleet.summary import Fleet, groups_of
from kernodeck._formats import prometheus
from kernodeck._formats.text import Style
from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._health.history import Trends
from kernodeck._model.hardware import GpuHealth
from tests.fleet.support import over_ssh
from tests.hardware.machines import recorded
from tests.health.serving import serving
from tests.support import TORCH_PYTHON, eventually, run, simulator, valid


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@simulator
@pytest.mark.parametrize(
    ("scenario", "options", "status", "text"),
    [
        (
            "one-needs-reset-of-4",
            "slurm",
            1,
            "gpu_needs_reset The driver says that GPU 2 (0000:03:00.0) needs a reset.",
        ),
        ("one-needs-reset-of-4", "slurm --no-hardware", 0, "quick_ok no fault found"),
        (
            "one-hot-of-4",
            "slurm",
            0,
            "gpu_throttled warning: GPU 2 (0000:03:00.0) is slowed down by heat",
        ),
        ("one-hot-of-4", "nagios", 1, "gpu_throttled warning: GPU 2"),
        ("healthy-4", "slurm --expect-gpus 8", 1, "gpu_missing This Python can use 4 of the 8"),
    ],
)
def test_health(scenario, options, status, text):
    arguments = ("--quick", "--python", TORCH_PYTHON, "--convention", *options.split())
    result = run("health", *arguments, env=simgpu.variables(scenario))
    assert (result.returncode, result.stdout[: len(text)], result.stderr) == (status, text, "")


@simulator
@pytest.mark.parametrize(
    ("fault", "options", "ending"),
    [
        ("alloc@2=214", (), "; 3 GPUs not checked"),
        ("nvml=18", ("--all-devices", "--no-hardware"), ""),
        ("nvml-health@1=999", ("--env", "CUDA_VISIBLE_DEVICES=0"), ""),
    ],
)
def test_a_pass_says_what_it_left_out(fault, options, ending):
    env = simgpu.variables("healthy-4", FAULT=fault)
    result = run("health", "--quick", "--python", TORCH_PYTHON, *options, env=env)
    assert result.stdout == f"quick_ok no fault found; nothing was computed{ending}\n"


@simulator
@pytest.mark.parametrize(
    ("scenario", "fault", "code"),
    [
        ("healthy", "nvml=18", "sensors_unreadable"),
        ("healthy", "nvml=hang", "sensors_unreadable"),
        ("healthy-4", "nvml-health@1=999", "sensors_unreadable"),
        ("no-nvml", "", "quick_ok"),  # As on a Jetson.
    ],
)
def test_sensors_that_cannot_be_read(scenario, fault, code, tmp_path):
    options = ("--timeout", 5, "--convention", "nagios", "--textfile", tmp_path / "metrics")
    env = simgpu.variables(scenario, FAULT=fault)
    result = run("health", "--quick", "--python", TORCH_PYTHON, *options, env=env)
    values = samples((tmp_path / "metrics").read_text())
    assert (result.stdout.split()[0], result.returncode) == (code, code != "quick_ok")
    assert [values[f"kernodeck_{name}",] for name in ("healthy", "sensors_read")] == [1, 0]
    assert any(key[0] == "kernodeck_finding_info" and code in key for key in values) == bool(fault)


@simulator
def test_the_text_of_the_check():
    env = simgpu.variables("healthy", COUNT=2, HEALTH="uncorrected@1=3,ecc@0=error:3")
    text = run("--quick", "--with", "hardware", "--python", TORCH_PYTHON, env=env).stdout
    for part in (
        "hardware     a fault on GPU 1\n",
        "  GPU 0: 41 C, 62 of 350 W, PCIe Gen 4 x16, memory errors are not counted\n",
        "  GPU 1: 41 C, 62 of 350 W, PCIe Gen 4 x16, 3 uncorrected memory errors [ecc_error]\n",
        "\nGPU 1 (0000:02:00.0) has had 3 uncorrected memory errors since its last reset.\n",
    ):
        assert part in text


@simulator
def test_devices_shows_the_sensors(tmp_path):
    readings = (
        "temperature@1=91,clock-limits@1=0x40,utilization@1=100,pcie-generation@0=1,power@0=error:3"
    )
    env = simgpu.variables("healthy", COUNT=2, HEALTH=readings)
    text = run("devices", "--python", sys.executable, "--output", tmp_path / "out", env=env).stdout
    assert text.split("\n\n")[2].splitlines() == [
        "  nvidia-smi  Temperature  Power        Busy  Clock             Limited by  PCIe link",
        "  0           41 C         unknown      0%    1695 of 1695 MHz  nothing     Gen 1 x16 of Gen 4 x16",
        "  1           91 C         62 of 350 W  100%  1695 of 1695 MHz  heat        Gen 4 x16",
    ]
    listed = valid(json.loads((tmp_path / "out").read_text()), "inventory")["devices"]
    assert [(d["temperature_c"], d["power_w"]) for d in listed] == [(41, None), (91, 62)]


@simulator
def test_serve_sees_counters_grow_and_a_fault_come_and_go(tmp_path):
    def machine(readings):
        (tmp_path / "next").write_text(readings)
        (tmp_path / "next").rename(tmp_path / "health")

    machine("pcie-replays=5000")  # Old ones.
    with serving(tmp_path, "--interval", 0.05, env={"SIMGPU_STATE": str(tmp_path)}) as server:
        assert eventually(lambda: server.checks().get("quick_ok", 0) > 1)
        machine("pcie-replays=5900")
        assert server.becomes(
            200, "pcie_degraded warning: GPU 0 (0000:01:00.0) had to repeat 900 PCIe"
        )
        values = samples(server.get("/metrics")[1])
        assert values["kernodeck_device_errors_total", "0", "pcie_replays"] == 5900
        assert values["kernodeck_device_error_rate", "0", "pcie_replays"] > 0
        machine("uncorrected=1")
        assert server.becomes(503, "ecc_error")
        machine("lifetime-uncorrected=1")  # After a reset.
        assert server.becomes(200, "quick_ok")


@pytest.mark.parametrize(
    ("counter", "readings", "found"),
    [
        ("pcie_replays", {0: 0, 1: 5}, []),  # 300 a minute, but only five.
        ("pcie_replays", {0: 0, 30: 10, 60: 17}, ["pcie_degraded"]),
        ("pcie_replays", {0: 0, 600: 100}, []),
        ("pcie_replays", {0: 0, 30: 900, 60: 900, 90: 900}, []),  # The burst is over.
        ("pcie_replays", {0: 900, 30: 100}, []),  # The driver was loaded again.
        ("nvlink_errors", {0: 7, 30: 7}, []),
        ("nvlink_errors", {0: 7, 30: 8}, ["nvlink_down"]),
        ("nvlink_crc_errors", {0: 0, 60: 5000}, []),
        ("nvlink_crc_errors", {0: 0, 60: 7000}, ["nvlink_down"]),
    ],
)
def test_rates(counter, readings, found):
    trends = Trends()
    for at, count in readings.items():
        gpu = GpuHealth(address="1", max_pcie_generation=4, max_pcie_width=16, **{counter: count})
        growth = trends.add([UsableGpu(0, gpu)], at)
    assert [finding.code for finding in growth[0].findings()] == found


def test_a_fleets_odd_ones_warnings_and_metrics():
    usual = {"name": "H100", "power_limit_w": 700, "default_power_limit_w": 700, "clock_limits": []}
    nodes = {
        "n1": usual,
        "n2": usual,
        "n3": {**usual, "power_limit_w": 400},
        "n4": {**usual, "clock_limits": ["hardware_thermal"], "temperature_c": 90},
        "n5": {"name": "L4", "power_limit_w": 72},
    }
    fleet = Fleet(list(nodes), keep_evidence=False)
    for node, gpu in nodes.items():
        fleet.add(node, recorded(gpu))
    text = render.render(groups_of(fleet.batch().entries), fleet.oddities(), Style())
    assert text.split("\n\n")[1:3] == [
        "Odd ones out:\n"
        "    n5: the GPU model is L4. On most nodes it is H100.\n"
        "    n3: the power limit is 400 W. On most nodes it is 700 W.\n"
        "    n4: the number of GPUs that are hot or slowed down is 1. On most nodes it is 0.",
        "Warnings:\n"
        "    [gpu_throttled] n3\n"
        "      GPU 0 (0000:01:00.0) is limited to 400 W, and its default is 700 W. If that is not "
        "intended, have an administrator restore the default power limit.\n"
        "    [gpu_throttled] n4\n"
        "      GPU 0 (0000:01:00.0) is slowed down by heat (90 C). Check the fans, the airflow and the "
        "dust in this machine, or tell its provider.",
    ]
    values = samples(
        prometheus.render([prometheus.Sample(health_of(fleet.reports["n4"], False), 0)])
    )
    assert values["kernodeck_device_temperature_celsius", "0"] == 90
    assert ("kernodeck_device_power_watts", "0") not in values


@simulator
def test_the_text_of_a_fleet(tmp_path, snapshot):
    nodes = """case $node in
        a) export SIMGPU_HEALTH=remap-failed@1=1;;
        b) export SIMGPU_HEALTH=temperature@3=95;;
        c) export SIMGPU_FAULT=nvml=18;;
    esac"""
    assert over_ssh(tmp_path, nodes, "--nodes=a,b,c,d") == snapshot
