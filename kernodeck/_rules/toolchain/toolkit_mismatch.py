"""The CUDA toolkit does not fit PyTorch, the GPU or the C++ compiler."""

from kernodeck import _knowledge
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings
from kernodeck._text.phrases import pattern

TOOLKIT_MISMATCH = CAUSES["toolkit_mismatch"]

UNKNOWN_TO_NVCC = pattern(
    ("unsupported gpu architecture", r"architecture .{1,3}(?:compute|sm)_(\d{2,3})"),
    ("is not defined for option", r"'sm_(\d{2,3})[af]?' is not defined for option 'gpu-arch"),
)


@TOOLKIT_MISMATCH.rule(OPTIONAL)
def architecture_unknown_to_nvcc(case: Case) -> Findings:
    found = case.text.value(UNKNOWN_TO_NVCC)
    if found is None:
        return
    number, toolkits = int(found), _knowledge.read("toolkits.toml")
    capability = f"compute capability {number // 10}.{number % 10}"
    if last := toolkits["last"].get(found):
        summary = f"The build asks for {capability}, which nvcc dropped after CUDA {last}."
        step = (
            f"Remove compute_{number} from the build's flags, or set TORCH_CUDA_ARCH_LIST to your "
            f"GPU's capability. If your GPU is that old, use the CUDA {last} toolkit."
        )
    else:
        first = toolkits["first"].get(found)
        toolkit = f"the CUDA toolkit {first} or later" if first else "a newer CUDA toolkit"
        summary = f"nvcc is too old for a GPU of {capability}."
        step = (
            f"Install {toolkit}, of the same major version as PyTorch's CUDA, and point CUDA_HOME "
            "at it. `nvcc --version` shows which one is used."
        )
    yield TOOLKIT_MISMATCH.finding(summary, step, severity="error")
