import time

import pytest

from fixtures.hosts import NOW_S, Host
from probe_worker.machine import host, linux_kernel
from probe_worker.stages import environment, package


def test_a_working_machine(tmp_path):
    Host(tmp_path).nvidia("535.183.01").module_on_disk("580.95.05").kernel_log("NVRM: Xid", "other")
    facts = host.linux(str(tmp_path))
    assert facts["pci"] == [
        {
            "address": "0000:01:00.0",
            "vendor": "nvidia",
            "device": 0x2204,
            "driver": "nvidia",
            "off_bus": False,
        }
    ]
    assert (facts["module_loaded"], facts["module_version"], facts["container"]) == (
        True,
        "535.183.01",
        False,
    )
    assert [node["path"] for node in facts["nodes"]] == [
        "/dev/nvidia-uvm",
        "/dev/nvidia0",
        "/dev/nvidiactl",
    ]
    found = linux_kernel.linux(str(tmp_path), NOW_S)
    assert (found["disk_version"], found["log"]) == (
        "580.95.05",
        [{"age_s": 60, "text": "NVRM: Xid"}],
    )


def test_a_line_is_no_older_for_the_time_that_the_machine_slept(tmp_path):
    now_s = time.monotonic()
    tree = Host(tmp_path).file("proc/uptime", f"{now_s + 8 * 3600} 1.00")
    tree.file("dev/kmsg", f"4,1,{now_s * 1e6:.0f},-;NVRM: Xid")
    (line,) = linux_kernel.driver_log(str(tmp_path))
    assert line["age_s"] <= time.monotonic() - now_s + 0.001


def test_what_cannot_be_seen_is_unknown_not_absent(tmp_path):
    facts = {**host.linux(str(tmp_path)), **linux_kernel.linux(str(tmp_path))}
    assert [facts[name] for name in ("pci", "module_loaded", "module_on_disk", "log")] == [None] * 4


def test_a_sleeping_gpu_is_not_taken_for_lost(tmp_path):
    Host(tmp_path).card(answers=False).file(
        "sys/bus/pci/devices/0000:01:00.0/power/runtime_status", "suspended"
    )
    assert host.linux(str(tmp_path))["pci"][0]["off_bus"] is False


def test_rocm_targets_write_their_step_in_hex(tmp_path):
    Host(tmp_path).amd(90010, 110001)
    assert [gpu["gfx"] for gpu in host.linux(str(tmp_path))["amd_gpus"]] == ["gfx90a", "gfx1101"]


@pytest.mark.parametrize(
    ("prefix", "files", "manager"),
    [
        ("p/.venv", [], "pip"),
        ("p/.venv", ["p/uv.lock"], "uv-project"),
        ("p/other", ["p/uv.lock"], "pip"),
        ("p/.venv", ["p/poetry.lock"], "poetry"),
        ("cache/app-Ab3_x-9Z-py3.11", ["p/poetry.lock"], "poetry"),
        ("envs/ml", ["envs/ml/conda-meta/history", "p/uv.lock"], "conda"),
        ("p/.pixi/envs/default", ["p/.pixi/envs/default/conda-meta/history"], "pixi"),
    ],
)
def test_what_manages_an_environment(prefix, files, manager, tmp_path):
    tree = Host(tmp_path)
    for name in files:
        tree.file(name, "")
    assert environment.find_manager(str(tmp_path / prefix), str(tmp_path / "p/src"))[0] == manager


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "backend"),
    [
        ("__version__ = '1.13.1+cu117'\r\ncuda = '11.7'\r\nhip = None", "cuda"),
        (
            "__version__ = '2.9.1+rocm6.4'\ncuda: Optional[str] = None\nhip: Optional[str] = '6.4.1'",
            "rocm",
        ),
        ("__version__ = '2.9.1+xpu'\ncuda: Optional[str] = None", "xpu"),
    ],
)
def test_build_facts_from_the_file(text, backend, encoding, tmp_path):
    (tmp_path / "version.py").write_bytes(text.encode(encoding))
    assert package.read_build(str(tmp_path))["backend"] == backend
