"""PyTorch imports, but this build and this machine do not go together."""

from kernodeck._gpu.errors import Cuda, Nvml
from kernodeck._gpu.log_patterns import NOT_COMPILED
from kernodeck._model.report import Finding
from kernodeck._model.text import listed
from kernodeck._rules.build.reinstall import another_build, wanted_backend
from kernodeck._rules.candidates import in_general
from kernodeck._rules.case import BACKEND_OF_VENDOR, Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.importing.torch_missing import TORCH_IN_OTHER_ENV

NO_GPU = CAUSES["no_gpu"]
CPU_BUILD = CAUSES["cpu_build"]
WRONG_VENDOR_BUILD = CAUSES["wrong_vendor_build"]

NAMES = {"cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU", "mps": "MPS"}
DEVICE_OF_BACKEND = {"cuda": "cuda", "rocm": "cuda", "xpu": "xpu", "mps": "mps"}
MAKERS = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel", "apple": "Apple"}


def _stopped_for_the_build(case: Case) -> bool:
    return case.stage == "build" and not case.has_exception


@NO_GPU.rule(
    "build",
    "driver",
    needs_stage=True,
    tier=Tier.PREREQUISITE,
    supersedes=("cpu_build", "wrong_vendor_build"),
)
def no_gpu(case: Case) -> Findings:
    e = case.evidence
    if case.stage == "build":
        futile = _stopped_for_the_build(case)
    elif case.backend == "cuda":
        # With the libraries there and no module, `driver_not_loaded` is the better word, unless
        # the module is installed too: then it is the missing GPU that keeps it from loading.
        counted = case.cuda_error(Cuda.NO_DEVICE) and (
            e.nvml.init != Nvml.DRIVER_NOT_LOADED or bool(e.kernel.module_on_disk)
        )
        futile = case.finds_no_driver or counted
    else:
        futile = True
    if futile and case.has_no_gpu:
        seen = "The PCI bus shows" if e.host.pci is not None else "The driver counts"
        yield NO_GPU.finding(f"This machine has no GPU. {seen} none that PyTorch can use.")


@CPU_BUILD.rule(
    "build",
    tier=Tier.PREREQUISITE,
    supersedes=("extension_mismatch", "arch_unsupported", "devices_masked", "wsl_setup"),
)
def cpu_build(case: Case) -> Findings:
    if not case.may_concern_gpu:
        return
    if case.stage is None and case.text.has(NOT_COMPILED):
        yield from _not_compiled_for(case, (case.text.value(NOT_COMPILED) or "cuda").lower())
    elif case.backend == "cpu" and (case.stage is None or _stopped_for_the_build(case)):
        yield from _without_gpu_support(case, "cuda")


def _not_compiled_for(case: Case, asked: str) -> Findings:
    """A build for another maker's GPUs says the same of the device `asked` as a CPU build does."""
    code, asks = WRONG_VENDOR_BUILD, f"The program asks for {NAMES[asked]}"
    offered = "mps" if "apple" in case.vendors else DEVICE_OF_BACKEND.get(case.backend or "")
    step = f'Use the device "{offered}" in place of "{asked}".'
    if offered == "mps" and asked != "mps":
        yield code.finding(f"{asks}, which no Mac has.", step, action="change_code")
    elif offered not in (None, "mps", asked):
        summary = f"{asks}, and {case.torch_name} was built for {NAMES[str(case.backend)]}."
        yield code.finding(summary, step, confidence="likely", action="change_code")
    elif asked == "mps" and not offered:
        yield code.finding(
            f"{asks}, which only PyTorch's builds for Macs have.",
            'Use the device "cuda" or "cpu" in place of "mps".',
            alternative="On a Mac with Apple silicon, install PyTorch again with an arm64 Python.",
            confidence="likely",
            action="change_code",
        )
    elif case.backend in ("cpu", None):
        yield from _without_gpu_support(case, asked)
    else:
        summary = f"The error is from a CPU build, while {case.torch_name} is not one."
        yield TORCH_IN_OTHER_ENV.finding(summary, confidence="likely", severity="error")


def _without_gpu_support(case: Case, asked: str) -> list[Finding]:
    build = "for Intel GPUs (XPU)" if asked == "xpu" else "for your GPU (CUDA for NVIDIA)"
    step = f"Uninstall torch and install its build {build}."
    remedy = in_general(another_build(case, wanted_backend(case)), step)
    return remedy.findings(CPU_BUILD, f"{case.torch_name} was built without GPU support.")


@WRONG_VENDOR_BUILD.rule(
    "build",
    "driver",
    tier=Tier.PREREQUISITE,
    supersedes=("driver_missing", "container_no_gpu", "libcuda_missing", "wsl_setup"),
)
def wrong_vendor(case: Case) -> Findings:
    backend, asked = case.backend, case.evidence.plan.device
    if case.stage is None and (case.finds_no_driver or case.cuda_error(Cuda.INSUFFICIENT_DRIVER)):
        backend = backend or "cuda"
    if not case.may_concern_gpu:
        return
    if backend not in NAMES or (case.stage is None and case.evidence.torch.available):
        return
    code, built = WRONG_VENDOR_BUILD, f"{case.torch_name} was built for {NAMES[backend]}"
    fitting = [BACKEND_OF_VENDOR[vendor] for vendor in case.vendors]
    if _stopped_for_the_build(case) and asked in NAMES:
        summary = f"{built}, and {NAMES[asked]} was asked for."
        if asked in fitting or not fitting:
            yield from another_build(case, asked).findings(code, summary)
        else:
            step = f"This machine has no GPU for {NAMES[asked]}. Check again without --device."
            yield code.finding(summary, step, action="change_setting")
    elif fitting and backend not in fitting:
        summary = (
            f"{built}, and this machine's GPU is from {listed(map(MAKERS.get, case.vendors))}."
        )
        yield from another_build(case, fitting[0]).findings(code, summary, case.from_message)
