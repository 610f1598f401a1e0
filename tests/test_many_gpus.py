"""--all-devices and `kernodeck devices`, with real torch on the simulator."""

import json
import os
import subprocess

import pytest

from fixtures import simgpu
from tests.support import TORCH_PYTHON, check, check_fake, fake, run, simulator, valid

pytestmark = simulator
rig = pytest.mark.rig


def each(scenario, variables=None, timeout=60, **settings):
    env = {**simgpu.variables(scenario, **settings), **(variables or {})}
    return check(TORCH_PYTHON, all_devices=True, env=env, timeout=timeout)


def verdicts(report):
    return [device.code for device in report.devices]


@rig
@pytest.mark.parametrize(
    ("fault", "code", "library"),
    [
        ("alloc@2=214", "ecc_error", None),
        ("sync@2=segv", "compute_crash", "libcuda.so.1"),
        ("props@2=999", "gpu_lost", None),
        ("gemm@2=wrong", "wrong_result", None),
        ("sync@2=hang-hard", "compute_timeout", "libcuda.so.1"),
    ],
)
def test_one_of_four_is_pinned_to_its_index(fault, code, library):
    report = each("healthy-4", FAULT=fault, timeout=20 if "hang" in fault else 60)
    assert (report.code, verdicts(report)) == (code, ["ok", "ok", code, "ok"])
    assert report.findings[0].summary.startswith(("GPU 2: ", "GPU 2 (0000:03:00.0): "))
    assert report.failure.library == library
    if library:
        assert report.failure.frame.endswith(" in synchronize")
    again = run("explain", "-", "--json", input=json.dumps(report.to_dict(details=True)))
    assert json.loads(again.stdout)["findings"] == report.to_dict()["findings"]


def test_four_healthy_ones_are_each_really_used(tmp_path):
    report = each("healthy-4", STATE=tmp_path, COMPUTE_MODE=3)
    assert (report.code, verdicts(report), report.findings) == ("ok", ["ok"] * 4, ())
    users = [path.name.split(".") for path in tmp_path.glob("*.pid.*")]
    assert (sorted(slot for slot, _, _ in users), len({pid for *_, pid in users})) == (
        list("0123"),
        4,
    )


def test_the_users_mask_is_narrowed_and_never_widened(tmp_path):
    report = each("one-bad-of-4", {"CUDA_VISIBLE_DEVICES": "2,3"}, STATE=tmp_path)
    assert verdicts(report) == ["ecc_error", "ok"]
    assert {path.name[0] for path in tmp_path.iterdir()} == {"2", "3"}


@rig
def test_different_faults_each_get_a_finding():
    report = each("healthy-4", FAULT="alloc@0=214,alloc@3=214,launch@1=209", CC="8.6,6.1,8.6")
    assert [f.summary.partition(": ")[0] for f in report.findings] == [
        "GPU 0 (0000:01:00.0) and 3 (0000:04:00.0)",
        "GPU 1",
    ]


@pytest.mark.parametrize(
    ("scenario", "variables", "code"),
    [
        ("init-segv", {}, "driver_crash"),
        pytest.param("old-driver", {}, "driver_too_old", marks=rig),
        pytest.param("healthy-4", {"CUDA_VISIBLE_DEVICES": ""}, "devices_masked", marks=rig),
    ],
)
def test_a_fault_below_the_gpus(scenario, variables, code):
    report = each(scenario, variables)
    assert (report.code, report.stage, report.devices) == (code, "driver", ())


def test_where_forks_cannot_be_used_each_gpu_gets_a_worker():
    poisoned = "torch.cuda._is_in_bad_fork = lambda: True"
    bad = "assert os.environ['HIP_VISIBLE_DEVICES'] != '1'"
    env = {**fake("rocm", import_=poisoned, matmul=bad), "FAKE_COUNT": "3"}
    assert verdicts(check(all_devices=True, env=env)) == ["ok", "compute_failed", "ok"]


@rig
def test_a_gpu_that_hangs_in_a_worker_of_its_own_hides_no_other(short_limits):
    poisoned = "torch.cuda._is_in_bad_fork = lambda: True"
    hang = "time.sleep(60 if os.environ['HIP_VISIBLE_DEVICES'] == '0' else 0)"
    env = {**fake("rocm", import_=poisoned, matmul=hang), "FAKE_COUNT": "2"}
    report = check(all_devices=True, env=env, timeout=2 * short_limits)
    assert verdicts(report) == ["compute_timeout", "ok"]
    assert report.failure.frame.endswith(" in _at")


@pytest.mark.parametrize(
    ("count", "all_devices", "noted"), [(4, False, True), (1, False, False), (4, True, False)]
)
def test_it_says_which_gpus_it_left(count, all_devices, noted):
    report = check(all_devices=all_devices, env={**fake("xpu"), "FAKE_COUNT": str(count)})
    notes = ["Only GPU 0 was checked. The other 3 were not."] if noted else []
    assert (report.code, [finding.summary for finding in report.findings]) == ("ok", notes)


def test_a_backend_with_one_gpu():
    assert verdicts(check(all_devices=True, env=fake("mps"))) == ["ok"]
    assert check_fake("mps").devices[0].code == "ok"


def devices(scenario, *options, variables=None, **settings):
    env = {**simgpu.variables(scenario, **settings), **(variables or {})}
    return run("devices", "--python", TORCH_PYTHON, *options, env=env)


@rig
def test_torchs_index_beside_the_physical_one(tmp_path):
    data = valid(json.loads(devices("fastest-last", "--json", STATE=tmp_path).stdout), "inventory")
    pairs = [(d["index"], d["physical_index"], d["name"]) for d in data["devices"]]
    assert pairs == [(1, 0, "Simulated Slow"), (0, 1, "Simulated Fast")]
    assert ([f["code"] for f in data["findings"]], data["code"]) == (["device_order"], None)
    assert list(tmp_path.iterdir()) == []  # Listing takes no GPU.


@rig
def test_why_memory_is_in_use_on_both_cards(tmp_path):
    settings = {"COUNT": 2, "STATE": tmp_path, "USED_MIB": "0,9000"}
    hold = "import sys, torch; torch.tensor([1.0], device='cuda:1'); print(flush=True); input()"
    with subprocess.Popen(
        [TORCH_PYTHON, "-c", hold],
        env={**os.environ, **simgpu.variables("healthy", **settings)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as other:
        other.stdout.readline()
        masked = {"variables": {"CUDA_VISIBLE_DEVICES": "0"}, **settings}
        text = devices("healthy", **masked).stdout
        shared = devices("healthy", "--json", **masked).stdout
    assert (
        f"GPU 1 is hidden here, and is held by python (pid {other.pid}, 300 MiB), started without"
        in text
    )
    hidden = json.loads(shared)["devices"][1]
    assert (hidden["index"], hidden["hidden"], hidden["process_count"]) == (None, True, 1)
    assert hidden["memory_free_mib"] == 24576 - 9000
    assert f": {other.pid}" not in shared


@rig
@pytest.mark.parametrize(
    ("scenario", "mask", "exit_code", "count"),
    [
        ("healthy-4", "", 0, 4),
        ("no-nvml", "0", 0, 1),
        ("nvml-hang", "0", 0, 1),
        ("driver-mismatch", "0", 5, 0),
    ],
)
def test_devices_on_a_broken_machine(scenario, mask, exit_code, count):
    result = devices(scenario, "--json", variables={"CUDA_VISIBLE_DEVICES": mask})
    assert (result.returncode, len(valid(json.loads(result.stdout), "inventory")["devices"])) == (
        exit_code,
        count,
    )


def test_a_gpu_that_nvml_cannot_read_is_listed_once():
    listed = json.loads(devices("healthy-4", "--json", FAULT="nvml-device@1=15").stdout)["devices"]
    assert [(d["index"], d["physical_index"]) for d in listed] == [(n, n) for n in range(4)]


def test_devices_without_torch(make_venv):
    result = run("devices", "--python", make_venv(), "--json", env=simgpu.variables("healthy-4"))
    assert [d["index"] for d in json.loads(result.stdout)["devices"]] == [0, 1, 2, 3]
