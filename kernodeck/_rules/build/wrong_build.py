"""PyTorch imports, but this build and this machine do not go together."""

from kernodeck._gpu.errors import Cuda, Nvml
from kernodeck._gpu.log_patterns import NOT_COMPILED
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
    said = case.stage is None and case.text.has(NOT_COMPILED)
    if not case.may_concern_gpu:
        return
    if case.stage and not (_stopped_for_the_build(case) and case.backend == "cpu"):
        return
    if said and (case.backend == "mps" or "apple" in case.vendors):
        step = 'Use the device "mps" in place of "cuda".'
        summary = "The program asks for CUDA, which no Mac has."
        yield WRONG_VENDOR_BUILD.finding(summary, step, action="change_code")
    elif case.backend == "cpu" or (said and case.backend is None):
        asked = (case.text.value(NOT_COMPILED) or "").lower() if said else None
        build = "for Intel GPUs (XPU)" if asked == "xpu" else "for your GPU (CUDA for NVIDIA)"
        step = f"Uninstall torch and install its build {build}."
        remedy = in_general(another_build(case, wanted_backend(case)), step)
        yield from remedy.findings(CPU_BUILD, f"{case.torch_name} was built without GPU support.")
    elif said:
        summary = f"The error is from a CPU build, while {case.torch_name} is not one."
        yield TORCH_IN_OTHER_ENV.finding(summary, confidence="likely", severity="error")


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
