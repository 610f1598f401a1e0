"""CUDA's and NVML's error numbers, by name, with the wordings that stand for each in text.

A number is looked for before its prose, because Windows translates its messages.
"""

from enum import IntEnum

from kernodeck import _knowledge
from kernodeck._gpu.log_patterns import wordings
from kernodeck._text.phrases import Text, pattern, pattern_of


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
    NOT_FOUND = 6
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    TIMEOUT = 10
    IRQ_ISSUE = 11
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    BLOCKED_BY_SYSTEM = 17
    VERSION_MISMATCH = 18
    GPU_NOT_FOUND = 28
    UNKNOWN = 999


# What CUDA answers when another libcuda than the driver's own was loaded.
WRONG_LIBCUDA = (
    Cuda.STUB_LIBRARY,
    Cuda.INSUFFICIENT_DRIVER,
    Cuda.DRIVER_MISMATCH,
    Cuda.COMPAT_UNSUPPORTED,
)
# What NVML answers for a card that it counts and cannot reach. Real ones often give UNKNOWN.
UNREACHABLE = (
    Nvml.GPU_IS_LOST,
    Nvml.UNKNOWN,
    Nvml.NOT_FOUND,
    Nvml.GPU_NOT_FOUND,
    Nvml.INSUFFICIENT_POWER,
    Nvml.TIMEOUT,
    Nvml.IRQ_ISSUE,
)
NONE_VISIBLE = (Cuda.NO_DEVICE, Cuda.INVALID_DEVICE)

_NUMBERED = wordings("numbered_cuda_error")
CUDA_WORDINGS = {
    Cuda[name]: pattern_of(entry["says"])
    for name, entry in _knowledge.read("wordings.toml")["cuda"].items()
}
_NO_DEVICES = pattern(
    ("gpus are available", "no (?:cuda|hip|xpu) gpus are available"), "no xpu devices are available"
)
NVML_WORDINGS = {
    Nvml[name]: pattern_of(entry["says"])
    for name, entry in _knowledge.read("wordings.toml")["nvml"].items()
}


def cuda_errors_in(text: Text) -> list[int]:
    """CUDA's error numbers, the most direct first."""
    found = [int(number) for number in text.values(_NUMBERED)]
    found += (int(error) for error, wordings in CUDA_WORDINGS.items() if text.has(wordings))
    if not found and text.has(_NO_DEVICES):
        found.append(int(Cuda.NO_DEVICE))
    return list(dict.fromkeys(found))
