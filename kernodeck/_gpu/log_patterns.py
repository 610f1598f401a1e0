"""The messages that several causes read. One that a single cause reads stands beside it."""

from kernodeck import _knowledge
from kernodeck._text.phrases import Pattern, pattern, pattern_of


def wordings(name: str) -> Pattern:
    """An entry of `_knowledge/wordings.toml`, which holds the longer lists with their examples."""
    return pattern_of(_knowledge.read("wordings.toml")[name]["says"])


NO_MODULE = pattern(("no module named", r"no module named '?([\w.]{1,120})"))
MISSING_LIBRARY = pattern(
    ("cannot open shared", r"(lib[\w+.-]{1,60}\.so[.\d]{0,12}): cannot open shared"),
    ("not found in the system path", r"(lib[\w+-]{1,60}\.so)\S{0,12} not found in the system path"),
)
NVIDIA_SYMBOL = wordings("nvidia_symbol")
CUDNN_VERSION = pattern("cudnn version incompatibility", "cudnn_status_sublibrary_version_mismatch")
CUDNN_PART_MISSING = pattern("could not load library libcudnn")
NOT_COMPILED = wordings("not_compiled")
ARCH_WARNING = pattern(
    ("with cuda capability sm_", r"with cuda capability sm_(\d{2,3}) is not compatible"),
    ("which is of", r"which is of (?:cuda|compute) capability (?:\(cc\))? (\d{1,2}\.\d)"),
)
ARCH_LIST = pattern(
    ("install supports cuda capabilities", r"capabilities ((?: (?:sm|compute)_\d{2,3}[af]?){1,30})")
)
NO_KERNELS = wordings("no_kernels")
NO_DRIVER = pattern("found no nvidia driver on your system")
OLD_DRIVER = pattern(
    ("driver on your system is too old", r"system is too old(?: \(found version (\d{4,5}))?")
)
UNUSABLE = wordings("cuda_unusable")
WHILE_STARTING = wordings("while_starting")
MIG_COUNT = pattern("device >= 0 && device < num_gpus")
NO_GPU_MEMORY = wordings("no_gpu_memory")
