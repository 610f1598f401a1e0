"""Each fault between the build and the computation, beside the near miss that it is not."""

import pytest

from fixtures.hosts import AMD, ASPEED, INTEL, Host
from kernodeck._rules.devices.visibility import why_hidden
from tests.diagnose.recorded import (
    CPU,
    NO_DRIVER,
    NO_GPUS,
    ROCM,
    card,
    cause,
    cause_in_check,
    cuda_error,
    driver,
    findings,
)

NO_LIBCUDA = {"loaded": False}
NO_DEVICE = {"loaded": True, "cuda": "13.0", "init": 100}
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
HIP_NO_KERNEL = "HIP error: invalid device function"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.mark.parametrize(
    ("machine", "code"),
    [
        (lambda h: h, "no_gpu"),
        (lambda h: h.card(ASPEED).card(INTEL, 0x3E9B).container(), "no_gpu"),
        (lambda h: h.card(), "driver_missing"),
        (lambda h: h.card(kind=0x030200, driver="nouveau"), "driver_missing"),
        (lambda h: h.card().container(), "driver_missing"),
        (lambda h: h.card().module_on_disk("580.95.05"), "driver_not_loaded"),
        (lambda h: h.card(driver="nvidia").module().container(), "container_no_gpu"),
        (lambda h: h.nvidia(), "libcuda_missing"),
        (lambda h: h.nvidia().container(), "libcuda_missing"),
        (lambda h: h.amd(110000), "wrong_vendor_build"),
        (lambda h: h.card(INTEL, 0x56A0), "wrong_vendor_build"),
        (lambda h: h.card(AMD).card(), "driver_missing"),
        (lambda h: h.file("proc/sys/kernel/osrelease", "4.4.0-19041-Microsoft"), "wsl_setup"),
        (lambda h: h.file("proc/sys/kernel/osrelease", "6.6-microsoft-standard-WSL2"), "wsl_setup"),
        (lambda h: h.nodes("dxg"), "wsl_setup"),
    ],
)
def test_torch_finds_no_driver(machine, code, host):
    assert cause("driver", NO_DRIVER, machine(host), libcuda=NO_LIBCUDA).code == code


def test_a_bus_that_cannot_be_seen_proves_no_absence():
    finding = cause("driver", NO_DRIVER, libcuda=NO_LIBCUDA)
    assert (finding.code, finding.confidence) == ("driver_missing", "likely")
    assert cause("build", torch=CPU).code == "cpu_build"


@pytest.mark.parametrize(
    ("machine", "code", "fix"),
    [
        (lambda h: h, "no_gpu", "--device cpu"),
        (lambda h: h.card(device=0x1B80), "cpu_build", "torch==2.14.1+cu126 "),
        (lambda h: h.card(device=0x2B85), "cpu_build", "torch==2.14.1+cu130 "),
        (lambda h: h.amd(110000), "cpu_build", "torch==2.14.1+rocm7.2 "),
        (lambda h: h.card(INTEL, 0xE20B), "cpu_build", "torch==2.14.1+xpu "),
        (lambda h: h.file("etc/nv_tegra_release", "# R35"), "cpu_build", "JetPack"),
    ],
)
def test_a_cpu_build(machine, code, fix, host):
    finding = cause("build", None, machine(host), torch=CPU)
    assert finding.code == code
    assert fix in finding.fix


def test_rosetta():
    mac = {"python": {"system": "Darwin"}, "torch": {"backend": "mps", "cuda": None}}
    assert cause("driver", host={"rosetta": True}, **mac).code == "rosetta_python"
    assert cause("driver", host={"rosetta": False}, **mac).code == "driver_init_failed"


def test_asking_for_another_backend_than_the_machine_has(host):
    finding = cause("build", None, host.nvidia(), plan={"device": "rocm"})
    assert (finding.code, finding.action) == ("wrong_vendor_build", "change_setting")


@pytest.mark.parametrize(
    ("machine", "code", "words"),
    [
        (
            lambda h: h.card().module_on_disk("580.95.05"),
            "driver_not_loaded",
            "sudo modprobe nvidia",
        ),
        (lambda h: h.card().module_on_disk(None), "driver_not_loaded", "headers"),
        (lambda h: h.card(driver="nouveau"), "driver_not_loaded", "Blacklist nouveau"),
        (lambda h: h.card(driver="vfio-pci"), "driver_not_loaded", "vfio-pci"),
        (lambda h: h.module_on_disk("580.95.05"), "no_gpu", "--device cpu"),
        (lambda h: h.card(answers=False), "gpu_lost", "Power"),
    ],
)
def test_the_module_is_not_loaded(machine, code, words, host):
    finding = cause("driver", NO_GPUS, machine(host), libcuda=NO_DEVICE, nvml={"init": 9})
    assert finding.code == code
    assert words in finding.fix


@pytest.mark.parametrize(("state", "blamed"), [(1, True), (0, False)])
def test_secure_boot(state, blamed, host):
    variable = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
    host.card().module_on_disk("580.95.05").file(variable, bytes([6, 0, 0, 0, state]))
    finding = cause("driver", NO_GPUS, host, libcuda=NO_DEVICE, nvml={"init": 9})
    assert ("Secure Boot" in finding.summary) == blamed


@pytest.mark.parametrize(
    ("number", "path", "on_disk", "code", "action"),
    [
        (803, "/usr/lib/libcuda.so.580.95.05", "580.95.05", "driver_mismatch", "reboot"),
        (803, "/usr/lib/libcuda.so.580.95.05", "575.57.08", "driver_mismatch", "update_driver"),
        (804, "/usr/lib/libcuda.so.580.95.05", "580.95.05", "driver_mismatch", "reboot"),
        (
            803,
            "/usr/local/cuda/compat/libcuda.so.570.10",
            None,
            "driver_mismatch",
            "change_setting",
        ),
        (
            804,
            "/cuda/compat/libcuda.so.580.95.05",
            None,
            "forward_compat_unsupported",
            "update_driver",
        ),
        (34, "/usr/local/cuda/lib64/stubs/libcuda.so", None, "driver_stub", "change_setting"),
        (802, "/usr/lib/libcuda.so.575.57.08", None, "fabric_not_ready", "configure_host"),
        (3, "/usr/lib/libcuda.so.575.57.08", None, "driver_init_failed", "investigate"),
    ],
)
def test_libcuda_against_the_module(number, path, on_disk, code, action, host):
    host.nvidia("575.57.08").module_on_disk(on_disk)
    libcuda = {"loaded": True, "cuda": "13.0", "init": number, "path": path}
    finding = cause("driver", cuda_error(number), host, libcuda=libcuda)
    assert (finding.code, finding.action) == (code, action)


def test_only_a_lower_major_is_too_old():
    torch = {"version": "2.14.1+cu132", "cuda": "13.2"}
    assert (
        cause("driver", cuda_error(304), torch=torch, libcuda=driver("12.9")).code
        == "driver_too_old"
    )
    assert (
        cause("driver", cuda_error(304), torch=torch, libcuda=driver("13.0")).code
        == "driver_init_failed"
    )


@pytest.mark.parametrize(("capability", "offered"), [("8.6", True), ("6.1", False)])
def test_a_newer_driver_is_offered_only_where_it_would_do(capability, offered):
    finding = cause("driver", cuda_error(35), libcuda=driver("12.2", capability))
    assert "torch==2.14.1+cu126 " in finding.fix
    assert (finding.alternative is not None) == offered


def test_uvm(host):
    host.card(driver="nvidia").module().nodes("nvidiactl", "nvidia0")
    failed = {"libcuda": {"loaded": True, "init": 999}}
    assert cause("driver", cuda_error(999), host, **failed).fix == "sudo nvidia-modprobe -u -c=0"
    assert "rmmod nvidia_uvm" in cause("driver", cuda_error(999), host.nodes(), **failed).fix
    windows = cause("driver", cuda_error(999), python={"system": "Windows"}, **failed)
    assert windows.code == "driver_init_failed"


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("EPERM", "container_lost_gpu"),
        ("EACCES", "device_permission"),
        (None, "driver_init_failed"),
    ],
)
def test_a_control_node_that_does_not_open(error, code, host):
    kernel = {"open_errors": {"/dev/nvidiactl": error}}
    assert cause("driver", NO_GPUS, host.nvidia().container(), kernel=kernel).code == code


def test_permission_names_the_group_and_spares_a_shared_machine():
    def nodes(*usable):
        paths = ("/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129")
        listed = [
            {"path": p, "usable": u, "group": "render"} for p, u in zip(paths, usable, strict=True)
        ]
        return cause("driver", "No HIP GPUs are available", torch=ROCM, host={"nodes": listed})

    assert nodes(False, True, True)._local.command == "sudo usermod -aG render sam"
    assert nodes(True, False, False).code == "device_permission"
    assert nodes(True, False, True).code == "driver_init_failed"


def test_rocm_without_its_device(host):
    failed = ("driver", "No HIP GPUs are available", host.card(AMD))
    assert cause(*failed, torch=ROCM).code == "driver_not_loaded"
    host.container()
    assert cause(*failed, torch=ROCM).code == "container_no_gpu"


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        ("", "empty"),
        ("-1", "begin"),
        ("all", "begin"),
        ('"0"', "quotes"),
        ("2", "exist"),
        ("1,1", "twice"),
    ],
)
def test_why_a_mask_hides_all(mask, reason):
    assert reason in why_hidden(mask, 2)


@pytest.mark.parametrize("mask", ["0", "1,0", "0,2,-1", "0, 1", "1gpu2", "GPU-8932"])
def test_masks_that_leave_some(mask):
    assert why_hidden(mask, 2) is None


def test_slurms_masks(host):
    def with_mask(**variables):
        python = {"variables": {"SLURM_JOB_ID": "1", **variables}}
        return cause("driver", NO_GPUS, host, python=python, libcuda=NO_DEVICE)

    host.nvidia()
    assert (
        "--gres" in with_mask(CUDA_VISIBLE_DEVICES="").fix
    )  # Unsetting it would take others' GPUs.
    assert with_mask(ROCR_VISIBLE_DEVICES="").code == "driver_init_failed"


@pytest.mark.parametrize(("split", "code"), [(True, "mig_setup"), (False, "driver_init_failed")])
def test_mig(split, code):
    assert (
        cause("driver", NO_GPUS, libcuda=NO_DEVICE, nvml={"gpus": [card(mig=split)]}).code == code
    )


@pytest.mark.parametrize(
    ("line", "age_s", "code"),
    [
        ("NVRM: Xid (PCI:0000:01:00): 119, Timeout waiting for GSP", 60, "gpu_needs_reset"),
        ("NVRM: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED]", 60, "gpu_needs_reset"),
        ("NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.", 60, "gpu_lost"),
        ("NVRM: Xid (PCI:0000:01:00): 119, Timeout waiting for GSP", 150_000, "device_busy"),
        ("NVRM: Xid (PCI:0000:02:00): 79, GPU has fallen off the bus.", 60, "device_busy"),
        ("NVRM: Xid (PCI:0000:01:00): 31, pid=1, MMU Fault", 60, "device_busy"),
    ],
)
def test_the_kernel_log_behind_a_busy_gpu(line, age_s, code, host):
    host.nvidia().kernel_log(line, age_s=age_s)
    assert cause("allocate", BUSY, host, libcuda=driver()).code == code


def test_invalid_ordinal_at_the_start_is_no_bad_index(host):
    assert cause("driver", cuda_error(101), host.card(answers=False)).code == "gpu_lost"


@pytest.mark.parametrize(
    ("capability", "code"),
    [
        ("6.1", "arch_unsupported"),
        ("8.7", "arch_unsupported"),
        ("8.9", "compute_failed"),
        ("12.1", "compute_failed"),
    ],
)
def test_an_error_is_put_down_to_the_architecture_only_without_kernels(capability, code):
    assert cause("matmul", "CUDA error: something", torch={"gpus": [card(capability)]}).code == code


def test_a_card_newer_than_the_tables_gets_no_guess():
    first, second = findings("gradient", NO_KERNEL, torch={"gpus": [card("13.0")]})
    assert (first.code, first._local.command) == ("arch_unsupported", None)
    assert (second.code, second.confidence) == ("no_matching_wheel", "unknown")


@pytest.mark.parametrize(
    ("targets", "code", "fix"),
    [
        (["gfx1036", "gfx1100"], "integrated_gpu_selected", "export HIP_VISIBLE_DEVICES=1"),
        (["gfx1032"], "arch_unsupported", "export HSA_OVERRIDE_GFX_VERSION=10.3.0"),
        (["gfx1151"], "arch_unsupported", "torch==2.14.1+rocm7.2"),
        (["gfx1100"], "compute_failed", "system log"),
    ],
)
def test_hip_finds_no_kernels(targets, code, fix):
    gpus = [{"index": index, "gfx": gfx} for index, gfx in enumerate(targets)]
    finding = cause("gradient", HIP_NO_KERNEL, torch={**ROCM, "gpus": gpus})
    assert finding.code == code
    assert fix in finding.fix


def test_the_holder_of_a_full_gpu_is_named_locally_only():
    gpu = card(free_mib=3, total_mib=24576, holders=[{"pid": 4242, "name": "trainer"}])
    finding = cause("allocate", "CUDA out of memory.", nvml={"gpus": [gpu]})
    assert "trainer (4242)" in finding._local.summary
    assert finding.summary.endswith("3 of 24576 MiB are free. It is held by another process.")


def test_an_experiment_outranks_the_kernel_log(host):
    host.nvidia().kernel_log("NVRM: Xid (PCI:0000:01:00): 109, errorString CTX SWITCH TIMEOUT")
    cured = [{"kind": "variable", "variable": "CUDA_VISIBLE_DEVICES", "cured": True, "count": 1}]
    masked = {"variables": {"CUDA_VISIBLE_DEVICES": "9"}}
    assert cause("driver", NO_GPUS, host, python=masked, experiments=cured).code == "devices_masked"


@pytest.mark.parametrize(
    ("device", "words"),
    [
        (0x102D, "470, the last"),
        (0x1B80, "580, the last"),
        (0x2204, "525.60.13 or later"),
        (0x2B85, "570 or later, with the open"),
    ],
)
def test_the_driver_to_install_fits_the_card(device, words, host):
    torch = {"version": "2.9.1+cu128", "cuda": "12.8"}
    assert words in cause("driver", NO_DRIVER, host.card(device=device), torch=torch).fix


def test_amd_chips_that_rocm_may_not_serve_get_no_wheel(host):
    assert cause("driver", NO_DRIVER, host.card(AMD, 0x515E)).code == "no_gpu"
    finding = cause("driver", NO_DRIVER, host.card(AMD, 0x67DF, "amdgpu"))
    assert (finding.code, finding._local.command) == ("wrong_vendor_build", None)


def test_a_display_card_does_not_block_the_fix(host):
    assert (
        "+cu130 "
        in cause("build", None, host.card(device=0x128B).card(device=0x2B85), torch=CPU).fix
    )


def test_libcudas_path_says_nothing_in_a_container_on_wsl(host):
    libcuda = {"loaded": True, "init": 999, "path": "/usr/lib/x86_64-linux-gnu/libcuda.so.1"}
    assert cause("driver", cuda_error(999), host.nodes("dxg"), libcuda=libcuda).code == "wsl_setup"
    assert cause("driver", cuda_error(999), host.container(), libcuda=libcuda).code != "wsl_setup"


@pytest.mark.parametrize(
    ("machine", "nvml", "build"),
    [
        (lambda h: h, 18, "+cu"),  # Only a loaded module can be of the wrong version.
        (lambda h: h.card(device=0x2B85), 9, "+cu"),
        (lambda h: h, 9, "+cpu"),
    ],
)
def test_the_build_for_a_missing_torch_beside_a_broken_driver(machine, nvml, build, host):
    absent = {"package": {"found": False}, "torch": {"imported": False, "version": None}}
    finding = cause("package", None, machine(host), nvml={"init": nvml}, **absent)
    assert (finding.code, build in finding.fix) == ("torch_missing", True)


@pytest.mark.parametrize(
    "words", ["an illegal memory access was encountered", "misaligned address"]
)
def test_a_fault_in_our_own_kernel_is_not_put_down_to_the_users_program(words):
    message = f"RuntimeError: CUDA error: {words}"
    for finding in (cause("matmul", message), cause_in_check("memory", message, {})):
        assert (finding.code, finding._blame) == ("compute_failed", "hardware")
        assert "program" not in finding.summary
