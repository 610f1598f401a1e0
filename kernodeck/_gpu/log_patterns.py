"""The messages that several causes read. One that a single cause reads stands beside it."""

from kernodeck import _knowledge
from kernodeck._text.phrases import pattern, pattern_of

NO_MODULE = pattern(("no module named", r"no module named '?([\w.]{1,120})"))
MISSING_LIBRARY = pattern(
    ("cannot open shared", r"(lib[\w+.-]{1,60}\.so[.\d]{0,12}): cannot open shared"),
    ("not found in the system path", r"(lib[\w+-]{1,60}\.so)\S{0,12} not found in the system path"),
)
NVIDIA_SYMBOL = pattern(
    (
        "undefined symbol",
        r"undefined symbol:? _{0,2}(nvjitlink|cublas|cudnn|cusparse|cusolver|cupti|cufft|nccl|cuda)",
    ),
    ("not defined in file lib", r"not defined in file lib(cublas|cudnn|nvjitlink|cusparse)"),
    (
        "version `lib",
        r"version `lib(nvjitlink|cublas|cudnn|cusparse|cusolver|cupti|cufft|nccl|cudart)\S{1,12}' not",
    ),
)
CUDNN_VERSION = pattern("cudnn version incompatibility", "cudnn_status_sublibrary_version_mismatch")
CUDNN_PART_MISSING = pattern("could not load library libcudnn")
NOT_COMPILED = pattern(
    ("torch not compiled with", "torch not compiled with (cuda|xpu) enabled"),
    (
        "is not linked with support for",
        "pytorch is not linked with support for (cuda|xpu|mps) devices",
    ),
    "'torch._C' has no attribute '_cuda_",
    "'module' object has no attribute '_cuda_",
    "Cannot initialize CUDA without ATen_cuda library",
    "Tried to instantiate dummy base class",
    (
        "with arguments from the 'CUDA' backend",
        r"'aten::empty[\w.]{0,20}' with arguments from the 'CUDA'",
    ),
)
ARCH_WARNING = pattern(
    ("with cuda capability sm_", r"with cuda capability sm_(\d{2,3}) is not compatible"),
    ("which is of", r"which is of (?:cuda|compute) capability (?:\(cc\))? (\d{1,2}\.\d)"),
)
ARCH_LIST = pattern(
    ("install supports cuda capabilities", r"capabilities ((?: (?:sm|compute)_\d{2,3}[af]?){1,30})")
)
NO_KERNELS = pattern_of(_knowledge.read("wordings.toml")["no_kernels"]["says"])
NO_DRIVER = pattern("found no nvidia driver on your system")
OLD_DRIVER = pattern(
    ("driver on your system is too old", r"system is too old(?: \(found version (\d{4,5}))?")
)
UNUSABLE = pattern(
    "torch is not able to use gpu",
    ("cuda.is_available()", r"cuda.is_available\(\)(?!\s*[=!]=).{0,14}false(?!:)"),
    ("cuda available", "cuda available[:?=] false"),
)
WHILE_STARTING = pattern(
    "cudaGetDeviceCount",
    "THCGeneral.cpp",
    "cuda initialization:",
    "_cuda_init(",
    "in _lazy_init",
    "ctranslate2.get_supported_compute_types",
    "ctranslate2.models.",
)
MIG_COUNT = pattern("device >= 0 && device < num_gpus")
NO_GPU_MEMORY = pattern(
    ("out of memory", "(?:cuda|hip|xpu|backend|hip error:) out of memory"),
    "blas_status_alloc_failed",
    "OutOfMemoryError: Allocation on device",
    ("OutOfMemoryError", r"^(?:torch[\w.]{0,20})?OutOfMemoryError$"),
)
