"""Logs whose obvious reading is wrong. The expected codes are model-labelled."""

import pytest

from tests.explain.logs import NO_DRIVER, NO_GPUS, collect_env
from tests.explain.support import explain

SMI = "| NVIDIA-SMI 535.54  Driver Version: 535.54.03  CUDA Version: 12.2 |\n|   0  NVIDIA {}   Off |\n"
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
MUTE_SMI = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
NEEDS_CUDA = "nvidia-container-cli: requirement error: unsatisfied condition: cuda>={}, please"
NOT_COMPILED = "AssertionError: Torch not compiled with {} enabled"
NOT_LINKED = "RuntimeError: PyTorch is not linked with support for mps devices"
MISSING = "libcudart.so.11.0: cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    "log",
    [
        "pytorch version 2.5.1, cpu_count=16, cuda available: True",
        f"dso_loader.cc:64] Could not load dynamic library; dlerror: {MISSING}\nTraining finished",
        "Uninstalling torch-2.1.0+cpu:\nSuccessfully installed numpy-2.0 torch-2.5.1+cu124",
        "CUDA Forward Compatibility mode ENABLED.\ntorch 2.9.0+cu130\n" + SMI.format("H100"),
        collect_env("2.9.1+xpu", "None") + "Is XPU available: True\n",
        "Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\nMinimum and Maximum cuda "
        "capability supported by this version of PyTorch is (8.0) - (12.0)",
        "The server is busy or unavailable",
        "    if torch.cuda.is_available() == False:",
        'A module that was compiled using NumPy 1.x cannot be run in\nFile "/site-packages/cv2/a.py"',
    ],
)
def test_no_false_alarm(log):
    assert explain(log).findings == ()


@pytest.mark.parametrize(
    ("log", "code", "words"),
    [
        (
            f"VGA: [AMD/ATI] Cezanne\n3D controller: NVIDIA Corporation Device 2860\n{NO_DRIVER}",
            "driver_missing",
            "NVIDIA",
        ),
        (
            "CUDA out of memory. GPU 0 has a total capacity of 23.64 GiB of which 1.10 GiB is "
            "free. Of the "
            "allocated memory 14.10 GiB is allocated by PyTorch, and 7.90 GiB is reserved by "
            "PyTorch but",
            "out_of_memory",
            "smaller batch",
        ),
        (
            collect_env("2.14.1+cpu", "None", gpus=["GeForce MX250"], driver="580.95"),
            "cpu_build",
            "+cu126",
        ),
        (
            collect_env("2.14.1+cpu", "None", gpus=["New Card"], driver="580.95"),
            "cpu_build",
            "kernodeck",
        ),
        (f"PS C:\\Users> nvidia-smi\n{MUTE_SMI}", "driver_not_loaded", "on Windows"),
        (f"Linux-6.6-microsoft-standard-WSL2\n{MUTE_SMI}", "wsl_setup", "on Windows"),
        (
            "torch==2.5.1\n" + SMI.format("GeForce RTX 3090") + NO_KERNEL,
            "extension_mismatch",
            "TORCH_CUDA_ARCH_LIST",
        ),
        (
            "/tmp/pip-build-env-a/b.py\nNo module named 'torch'",
            "torch_missing",
            "--no-build-isolation",
        ),
        (
            "torch 2.5.1+rocm6.2\ngfx1032\nHIP error: invalid device function",
            "arch_unsupported",
            "=10.3.0",
        ),
        (
            f"torch 2.5.1+cu124\nImportError: {MISSING}",
            "extension_mismatch",
            "built for this PyTorch",
        ),
        (
            collect_env("2.14.1+cu130", "13.0", True, ["GT 1030", "RTX 4090"], "580.95"),
            "device_order",
            "PCI_BUS_ID",
        ),
        (
            "deserialize object on CUDA device 3 but torch.cuda.device_count() is 1",
            "device_index_out_of_range",
            "map_location",
        ),
        (
            "Assertion `srcIndex < srcSelectDimSize` failed.\nCUBLAS_STATUS_NOT_INITIALIZED",
            "index_out_of_range",
            "indices",
        ),
        (
            "os.environ['CUDA_VISIBLE_DEVICES'] = '2'\n" + SMI.format("RTX 3060") + NO_GPUS,
            "devices_masked",
            "unset",
        ),
        (SMI.format("A10") + NEEDS_CUDA.format("12.6"), "driver_too_old", "to 560 or later"),
        (NEEDS_CUDA.format("12.7"), "driver_too_old", "to 570 or later"),
        (NEEDS_CUDA.format("19.0"), "driver_too_old", "one that supports CUDA 19.0"),
        (NOT_LINKED, "wrong_vendor_build", 'in place of "mps"'),
        (f"torch 2.5.1+cu124\n{NOT_LINKED}", "wrong_vendor_build", '"cuda" in place of "mps"'),
        (
            f"torch 2.5.1+rocm6.2\n{NOT_COMPILED.format('XPU')}",
            "wrong_vendor_build",
            '"cuda" in place of "xpu"',
        ),
        (
            f"torch 2.9.1+xpu\n{NOT_COMPILED.format('CUDA')}",
            "wrong_vendor_build",
            '"xpu" in place of "cuda"',
        ),
        (f"torch 2.5.1+cu124\n{NOT_COMPILED.format('CUDA')}", "torch_in_other_env", "Python"),
        ("ImportError: a.so: version `GOMP_5.0' not found", "system_library_too_old", "libgomp"),
        ("ImportError: a.so: version `GCC_7.0.0' not found", "system_library_too_old", "libgcc"),
    ],
)
def test_no_wrong_fix(log, code, words):
    first = explain(log).findings[0]
    assert first.code == code
    assert words in first.fix
