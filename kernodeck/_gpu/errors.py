"""CUDA's and NVML's error numbers, by name, with the wordings that stand for each in text.

A number is looked for before its prose, because Windows translates its messages.
"""

from enum import IntEnum

from kernodeck._text.phrases import Text, pattern


class Cuda(IntEnum):
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    INSUFFICIENT_DRIVER = 35
    NEEDS_NEWER_DRIVER = 36
    DEVICES_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    NO_KERNEL_IMAGE = 209
    ECC_UNCORRECTABLE = 214
    UNSUPPORTED_PTX = 222
    SYMBOL_NOT_FOUND = 500
    ILLEGAL_ADDRESS = 700
    LAUNCH_TIMEOUT = 702
    ASSERT = 710
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILED = 719
    SYSTEM_NOT_READY = 802
    DRIVER_MISMATCH = 803
    COMPAT_UNSUPPORTED = 804
    UNKNOWN = 999


class Nvml(IntEnum):
    NO_PERMISSION = 4
    DRIVER_NOT_LOADED = 9
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    BLOCKED_BY_SYSTEM = 17
    VERSION_MISMATCH = 18
    UNKNOWN = 999


# What CUDA answers when another libcuda than the driver's own was loaded.
WRONG_LIBCUDA = (
    Cuda.STUB_LIBRARY,
    Cuda.INSUFFICIENT_DRIVER,
    Cuda.DRIVER_MISMATCH,
    Cuda.COMPAT_UNSUPPORTED,
)
NONE_VISIBLE = (Cuda.NO_DEVICE, Cuda.INVALID_DEVICE)

_NUMBERED = pattern(
    ("already set an error? error", r"already set an error\? error (\d{1,3}):"),
    ("cuda runtime error (", r"cuda runtime error \((\d{1,3})\)"),
    ("cudagetdevicecount returned", r"cudagetdevicecount returned (\d{1,3})"),
    ("cuda failure", r"cuda failure (\d{1,3})\b"),
)
CUDA_WORDINGS = {
    Cuda.OUT_OF_MEMORY: pattern(
        "cuda error: out of memory",
        "cudaErrorMemoryAllocation",
        "cuda_error_out_of_memory",
        "cuda failed with error out of memory",
        "cuda failure 'out of memory'",
        "[cuda]: out of memory",
    ),
    Cuda.NOT_INITIALIZED: pattern(
        "cuda error: initialization error",
        "cuda failed with error initialization error",
        "cuda driver initialization failed",
    ),
    Cuda.STUB_LIBRARY: pattern("cuda driver is a stub library", "cuda_error_stub_library"),
    Cuda.INSUFFICIENT_DRIVER: pattern(
        "driver version is insufficient for cuda runtime", "cudaErrorInsufficientDriver"
    ),
    Cuda.NEEDS_NEWER_DRIVER: pattern("api call is not supported in the installed cuda driver"),
    Cuda.DEVICES_UNAVAILABLE: pattern(
        "devices are busy or unavailable",
        "device(s) is/are busy or unavailable",
        "cudaErrorDevicesUnavailable",
    ),
    Cuda.NO_DEVICE: pattern(
        "no cuda-capable device is detected",
        "no rocm-capable device is detected",
        "cuda_error_no_device",
        "cuda: error- no device",
    ),
    Cuda.INVALID_DEVICE: pattern("invalid device ordinal"),
    Cuda.NO_KERNEL_IMAGE: pattern(
        "no kernel image is available", "cudaErrorNoKernelImageForDevice"
    ),
    Cuda.ECC_UNCORRECTABLE: pattern("uncorrectable ecc error", "cudaErrorECCUncorrectable"),
    Cuda.UNSUPPORTED_PTX: pattern(
        "ptx was compiled with an unsupported toolchain", "cuda_error_unsupported_ptx_version"
    ),
    Cuda.SYMBOL_NOT_FOUND: pattern("named symbol not found"),
    Cuda.ILLEGAL_ADDRESS: pattern(
        "an illegal memory access was encountered", "cuda_error_illegal_address"
    ),
    Cuda.LAUNCH_TIMEOUT: pattern("the launch timed out", "cudaErrorLaunchTimeout"),
    Cuda.MISALIGNED_ADDRESS: pattern("cuda error: misaligned address"),
    Cuda.ASSERT: pattern("device-side assert triggered"),
    Cuda.LAUNCH_FAILED: pattern("unspecified launch failure"),
    Cuda.SYSTEM_NOT_READY: pattern("system not yet initialized", "cuda_error_system_not_ready"),
    Cuda.DRIVER_MISMATCH: pattern(
        "unsupported display driver / cuda driver", "cuda_error_system_driver_mismatch"
    ),
    Cuda.COMPAT_UNSUPPORTED: pattern(
        "forward compatibility was attempted on non", "compat_not_supported_on_device"
    ),
    Cuda.UNKNOWN: pattern(
        "cuda unknown error",
        "cuda failed with error unknown error",
        "cuda runtime error (30) : unknown error",
        "error=30 : unknown error",
        "cuda error: unknown error",
        "cuda_error_unknown",
    ),
}
_NO_DEVICES = pattern(
    ("gpus are available", "no (?:cuda|hip|xpu) gpus are available"), "no xpu devices are available"
)
NVML_WORDINGS = {
    Nvml.NO_PERMISSION: pattern("initialize nvml: insufficient permissions"),
    Nvml.DRIVER_NOT_LOADED: pattern(
        "communicate with the nvidia driver",
        "nvml: driver not loaded",
        "nvml error: driver not loaded",
        "NVMLError_DriverNotLoaded",
    ),
    Nvml.GPU_IS_LOST: pattern("gpu is lost"),
    Nvml.BLOCKED_BY_SYSTEM: pattern("gpu access blocked by the operating system"),
    Nvml.VERSION_MISMATCH: pattern("driver/library version mismatch", "LibRmVersionMismatch"),
    Nvml.UNKNOWN: pattern("initialize nvml: unknown error"),
}


def cuda_errors_in(text: Text) -> list[int]:
    """CUDA's error numbers, the most direct first."""
    found = [int(number) for number in text.values(_NUMBERED)]
    found += (int(error) for error, wordings in CUDA_WORDINGS.items() if text.has(wordings))
    if not found and text.has(_NO_DEVICES):
        found.append(int(Cuda.NO_DEVICE))
    return list(dict.fromkeys(found))
