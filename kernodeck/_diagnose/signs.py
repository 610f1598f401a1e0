"""The messages that give a fault away, whether a worker caught them or a user pasted them.

Patterns are in lower case and are matched with all white space taken out of both sides, so that
wrapped lines match. Every repeat is bounded, which keeps matching linear. Numbers come before
prose where a message has one, because Windows translates its messages.
"""

import re
from functools import cache

Sign = tuple[str, ...]
ALL: list[str] = []
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}  # Keeps every offset.


def _sign(*patterns: str) -> Sign:
    ALL.extend(patterns)
    return patterns


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", ""), re.ASCII)


class Text:
    def __init__(self, text: str) -> None:
        self._squeezed = "".join(text.split())
        plain = self._squeezed.isascii()
        self._lower = self._squeezed.lower() if plain else self._squeezed.translate(_LOWER)

    def has(self, sign: Sign) -> bool:
        return any(compiled(pattern).search(self._lower) for pattern in sign)

    def values(self, sign: Sign) -> list[str]:
        """What the patterns' groups caught, in the text's own case."""
        found = (match for pattern in sign for match in compiled(pattern).finditer(self._lower))
        spans = (match.span(match.lastindex) for match in found if match.lastindex)
        return list(dict.fromkeys(self._squeezed[start:end] for start, end in spans))

    def value(self, sign: Sign) -> str | None:
        return next(iter(self.values(sign)), None)


# Importing
NO_TORCH = _sign(r"no module named '?torch(?:'|(?![\w.]))")
NO_MODULE = _sign(r"no module named '([\w.]{1,80})'")
NOT_REAL_TORCH = _sign(
    r"'torch' is not a package",
    r"module 'torch' has no attribute '(?:cuda|tensor|__version__|version|nn|rand|device)'",
)
SOURCE_TREE = _sign("pytorch has loaded the `torch/_c` folder")
STDLIB_NAME = _sign(r"same name as the standard library module named '(\w{1,40})'")
MISSING_LIBRARY = _sign(
    r"(lib[\w+-]{1,60}\.so[.\d]{0,12}): cannot open shared object file",
    r"(lib[\w+-]{1,60}\.so)\S{0,12} not found in the system path",
)
# Other libraries print the same words as a warning, and carry on.
RAISED_FOR_LIBRARY = (r"(?:import|os|value)error: (lib[\w+-]{1,60}\.so[.\d]{0,12})",)
BUILD_ISOLATION = _sign(
    "pip-build-env-", "getting requirements to build wheel", "no-build-isolation"
)
NVIDIA_SYMBOL = _sign(
    r"undefined symbol:? _{0,2}(nvjitlink|cublas|cudnn|cusparse|cusolver|cupti|cufft|nccl|cuda)",
    r"version `lib(nvjitlink|cublas|cudnn|cusparse|cusolver|cupti|cufft|nccl|cudart)\S{1,12}' not",
)
CUDNN_VERSION = _sign("cudnn version incompatibility", "cudnn_status_sublibrary_version_mismatch")
MKL_SYMBOL = _sign(r"undefined symbol:? ijit_")
OLD_RUNTIME = _sign(r"version .((?:glibcxx|cxxabi|glibc|gcc|gomp)_[\d.]{1,12})' not found")
EXECUTABLE_STACK = _sign("cannot enable executable stack")
ILLEGAL_INSTRUCTION = _sign(
    r"(?<!an)(?<!warp)(?<!exception:)illegal instruction(?!wasenc)", "illegal hardware instruction"
)
WINDOWS_ERROR = _sign(r"winerror (126|127|1114|1455)\]")
WINDOWS_DLL = _sign(r"[\\/]([\w+-]{1,60}\.dll)\\?\" or one of its dependencies")
DLL_LOAD_FAILED = _sign(
    "dll load failed while importing _c:", "import \\* importerror: dll load failed"
)
NUMPY_ABI = _sign(
    "compiled using numpy 1.x cannot be run in", "failed to initialize numpy: _array_api not found"
)
IN_A_PACKAGE = (r"site-packages[\\/]",)
# No rule asks for it. As a sign, it keeps collect_env's output from the middle of a long log.
_sign("cuda used to build pytorch:")
TORCH_NOT_COLLECTED = _sign("pytorch version: n/a")
NO_WHEEL = _sign(
    r"satisfies the requirement torch(?:vision|audio)?(?![\w-])",
    r"no matching distribution found for torch(?:vision|audio)?(?:[=<>~]|$)",
    r"`torch==\S{1,200} doesn't have a source distribution or wheel",
    r"unable to find installation candidates for torch \(",
)

ASKED_VERSION = (r"(?:requirement|found for|`)torch==(\d\.\d{1,2}\.\d)",)  # It lies beside a sign.

# The build
NOT_COMPILED = _sign(
    r"torch not compiled with (cuda|xpu) enabled",
    r"pytorch is not linked with support for (cuda|xpu|mps) devices",
    r"'torch._c' has no attribute '_(cuda)_",
)
ARCH_WARNING = _sign(
    r"with cuda capability sm_(\d{2,3}) is not compatible",
    r"which is of (?:cuda|compute) capability (?:\(cc\))? (\d{1,2}\.\d)",
)
ARCH_RANGE = _sign(r"version of pytorch is \((\d{1,2}\.\d\)-\(\d{1,2}\.\d)\)")
ARCH_LIST = _sign(r"install supports cuda capabilities ((?:(?:sm|compute)_\d{2,3}[af]?){1,30})")
NO_KERNELS = _sign(
    "cublas_status_arch_mismatch",
    "cudnn_status_arch_mismatch",
    "cudnn_status_not_supported_arch_mismatch",
    "hip error: invalid device function",
    "hip error: device kernel image is invalid",
    "hiperrornobinaryforgpu",
    "hiperrorinvaliddevicefunction",
    r"tensilelibrary\S{1,80} for gpu arch",
)

# The driver
NO_DRIVER = _sign("found no nvidia driver on your system")
DRIVER_TOO_OLD = _sign(r"driver on your system is too old(?: \(found version (\d{4,5}))?")
COMPATIBILITY_ON = _sign("forward compatibility mode enabled")
BAD_INDEX = _sign(r"deserialize object on cuda device \d{1,3} but")
IMAGE_TOO_NEW = _sign(r"unsatisfied condition: cuda>=(\d{1,2}\.\d)")
NO_DEVICES = _sign(r"no (?:cuda|hip|xpu) gpus are available", "no xpu devices are available")
UNUSABLE = _sign(
    "torch is not able to use gpu",
    r"is cuda available: false",
    r"cuda.is_available\(\)(?!==|!=)\S{0,12}false(?!:)",
    r"cuda available[:?=] false",
)
WHILE_STARTING = _sign(
    "cudagetdevicecount", "thcgeneral.cpp", "cuda initialization:", r"_cuda_init\("
)
ALLOCATOR_CONFIG = _sign(
    r"in \w{0,12} allocator config",
    "unrecognized cachingallocator option",
    r"cachingallocator option \w{1,40} too small",
    "allocatorconfig.cpp",
    "allocatorconfig.h",
    "unknown allocator backend",
)
NO_CONTAINER_RUNTIME = _sign(
    r"could not select device driver",
    "unknown or invalid runtime name: nvidia",
    "unresolvable cdi devices nvidia",
    "the nvidia driver was not detected. gpu functionality will not be available",
)
NODE_DENIED = _sign(
    r"/dev/(kfd|nvidia[\w-]{1,10}|dri/renderd\d{3})[\w'\":,()-]{0,30} permission denied"
)
WSL_LIBCUDA = _sign(r"could not load library libcudnn")
MIG_COUNT = _sign("device >= 0 && device < num_gpus")
RESET_REQUIRED = _sign("nv_err_reset_required", "gpu requires reset", "gpu reset required")
OFF_THE_BUS = _sign(
    "fallen off the bus",
    "unable to determine the device handle for gpu",
    r"(?:nvidia)\S{1,120}\(rev ff\)",
)
ADAPTER_FAILED = _sign("rminitadapter failed")
NEEDS_OPEN_MODULE = _sign("requires use of the nvidia open kernel modules")
API_MISMATCH = _sign("nvrm: api mismatch")
SMI_NO_DEVICES = _sign("no devices were found")
XID = _sign(r"xid \(pci:[\da-f:.]{1,16}\): (48|62|64|79|95|109|119|120|140),")

# Computing
OUT_OF_MEMORY = _sign(
    r"(?:cuda|hip|xpu|backend) out of memory",
    "hip error: out of memory",
    "blas_status_alloc_failed",
)
CAPACITY = _sign(
    r"([\d.]{1,9} [kmg]ib) total capacity", r"has a total capacit?y of ([\d.]{1,9} [kmg]ib)"
)
OWN_MEMORY = _sign(
    r"([\d.]{1,9} (?:[kmg]ib|bytes)) reserved in total",
    r"([\d.]{1,9} (?:[kmg]ib|bytes)) is allocated by pytorch",
)
OWN_RESERVE = _sign(r"([\d.]{1,9} (?:[kmg]ib|bytes)) is reserved by pytorch but")
OWN_IN_ALL = _sign(r"this process has ([\d.]{1,9} (?:[kmg]ib|bytes)) memory in use")
KERNEL_ASSERTION = _sign(r"assertion `(?:srcindex|t >= 0|index|idx_dim|-sizes)[^`]{0,150}` failed")
FREE_MEMORY = (r"[;h]([\d.]{1,9} (?:[kmg]ib|bytes)) (?:is)? free",)  # It lies beside a sign.
BLAS_FAILED = _sign("cublas_status_(?:execution_failed|not_initialized|internal_error)")

# Above torch
EXTENSION = _sign(
    r"operator (torchvision)::\w{1,30} does not exist",
    r"(xformers) can't load c\+\+/cuda extensions",
    r"pytorch and (torchvision|torchaudio) were compiled with different cuda",
    r"(torchvision|torchaudio|flash_attn|xformers|bitsandbytes)[\w/.+-]{0,120}: undefined symbol",
    r"undefined symbol:? (?:_zn?k?\d(?:c10|at|torch)|aoti_torch)",
    r"couldn't load custom c\+\+ ops",
)
TOOLKIT = _sign(r"the detected cuda version \(([\d.]{1,8})\) mismatches the version")
NO_COMPILER = _sign(
    r"failed to find (c) compiler",
    r"no working (c\+\+) compiler found",
    r"compiler: (cl) is not found",
    r"(python.h): no such file or directory",
)
SHARED_MEMORY = _sign(
    "error while creating shared memory segment",
    "insufficient shared memory",
    "workers are out of shared memory",
    r"unable to write to file </torch_",
    r"unable to allocate shared memory\(shm\)",
)
DEVICES_DIFFER = _sign(
    "expected all tensors to be on the same device",
    r"input type \(torch.cuda.\w{1,20}\) and weight type \(torch.(?!cuda)",
    r"input type \(torch.(?!cuda)\w{1,20}\) and weight type \(torch.cuda",
    "indices should be either on cpu or on the same device",
    "device type tensor to numpy",
    "is not on the expected device",
    "placeholder storage has not been allocated on mps",
)
DTYPES_DIFFER = _sign(
    r"(?:must|to) have the same dtype",
    r"expected scalar type \w{1,20} but found",
    r"found dtype \w{1,20} but expected",
    r"\) and (?:weight|bias) type \([\w.:]{1,40}\) should be the same",
    "to have one of the following scalar types",
    "expected target dtype to be long",
)
BAD_WEIGHTS = _sign(
    "pytorchstreamreader failed",
    "unpicklingerror: invalid load key",
    "weights only load failed",
    "error while deserializing header",
)
PICKLED_OBJECTS = _sign("unsupported global: global")
OTHER_MODEL = _sign("in loading state_dict for")
NO_SUCH_MODEL = ("is not a local folder", "repo id must", "make sure you don't have a local dir")
DISCONNECTED = _sign(
    "closed by remote host",
    "client_loop: send disconnect",
    "connection reset by",
    "timeout, server",
)
FORKED = _sign("cannot re-initialize cuda in forked subprocess")

# CUDA's error numbers, with the wordings and names that stand for each.
CUDA_ERROR_NUMBER = _sign(
    r"already set an error\? error (\d{1,3}):",
    r"cuda runtime error \((\d{1,3})\)",
    r"cudagetdevicecount returned (\d{1,3})",
)
CUDA_ERRORS = {
    2: _sign("cuda error: out of memory", "cudaerrormemoryallocation", "cuda_error_out_of_memory"),
    3: _sign("cuda error: initialization error", "cuda driver initialization failed"),
    34: _sign("cuda driver is a stub library", "cuda_error_stub_library"),
    35: _sign("driver version is insufficient for cuda runtime", "cudaerrorinsufficientdriver"),
    36: _sign("api call is not supported in the installed cuda driver"),
    46: _sign(r"device(?:s are|\(s\) is/are) busy or unavailable", "cudaerrordevicesunavailable"),
    100: _sign(r"no (?:cuda|rocm)-capable device is detected", "cuda_error_no_device"),
    101: _sign("invalid device ordinal"),
    209: _sign("no kernel image is available", "cudaerrornokernelimagefordevice"),
    214: _sign("uncorrectable ecc error", "cudaerroreccuncorrectable"),
    222: _sign("ptx was compiled with an unsupported toolchain"),
    500: _sign("named symbol not found"),
    700: _sign("an illegal memory access was encountered"),
    710: _sign("device-side assert triggered"),
    719: _sign("unspecified launch failure"),
    802: _sign("system not yet initialized", "cuda_error_system_not_ready"),
    803: _sign("unsupported display driver / cuda driver", "cuda_error_system_driver_mismatch"),
    804: _sign("forward compatibility was attempted on non", "compat_not_supported_on_device"),
    999: _sign("cuda unknown error", "cuda error: unknown error", "cuda_error_unknown"),
}
NVML_ERRORS = {
    4: _sign("initialize nvml: insufficient permissions"),
    9: _sign(r"communicate with the nvidia driver", "nvml: driver not loaded"),
    15: _sign("gpu is lost"),
    17: _sign("gpu access blocked by the operating system"),
    18: _sign("driver/library version mismatch"),
    999: _sign("initialize nvml: unknown error"),
}
