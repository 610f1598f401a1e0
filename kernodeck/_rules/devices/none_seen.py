"""A library says only that it has no GPU. Where the program ran often tells why."""

from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.log_patterns import wordings
from kernodeck._rules.build.reinstall import another_build
from kernodeck._rules.build.wrong_build import CPU_BUILD, NO_GPU, WRONG_VENDOR_BUILD
from kernodeck._rules.candidates import candidates
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings, Tier
from kernodeck._rules.driver.driver_missing import CONTAINER_NO_GPU
from kernodeck._text.phrases import pattern

SAVED_ON_A_GPU = wordings("saved_on_a_gpu")
NEEDS_A_GPU = wordings("needs_a_gpu")
HOSTED_NOTEBOOK = pattern(
    "google.colab", "google/colab", "/kaggle/", ("/content/", r"(?<![\w./-])/content/")
)
UNDER_SLURM = pattern("srun: error", "slurmstepd", "/var/spool/slurm", "SLURM_JOB_ID")
POSSIBLE = ("cpu_build", "no_gpu", "container_no_gpu", "driver_missing", "devices_masked")
SEEN = "The program needs a GPU, and PyTorch sees none."
SETTLE = (
    "If nvidia-smi does list a GPU there, run kernodeck with the same Python to find the cause."
)


@NO_GPU.rule(tier=Tier.WEAK)
def none_in_this_place(case: Case) -> Findings:
    e = case.evidence
    said = case.text.has(NEEDS_A_GPU) or case.text.has(SAVED_ON_A_GPU)
    from_torch = case.finds_no_driver or case.cuda_error(Cuda.NO_DEVICE)
    if case.stage or case.surveyed or e.torch.available or not (said or from_torch):
        return
    on_cpu = None
    if case.text.has(SAVED_ON_A_GPU):
        on_cpu = 'To work on the CPU, pass map_location="cpu" to torch.load.'
    if said and e.python.system == "Windows" and case.backend is None:
        summary = f"{SEEN} On Windows, a plain pip install gives a PyTorch without GPU support."
        yield from another_build(case, "cuda").findings(CPU_BUILD, summary, "likely", on_cpu)
    elif said and e.python.system == "Darwin" and not on_cpu:
        step = 'Use the device "mps" or "cpu", and leave out what works only with CUDA.'
        summary = "The program asks for CUDA, which no Mac has."
        yield WRONG_VENDOR_BUILD.finding(summary, step, confidence="likely", action="change_code")
    elif case.vendors and e.python.system != "Darwin":
        return  # The log shows a GPU, so something else keeps PyTorch from it.
    elif case.context.has(HOSTED_NOTEBOOK):
        yield NO_GPU.finding(
            f"{SEEN} This notebook's runtime probably has no GPU.",
            "Choose a GPU runtime (Colab: Runtime, Change runtime type; Kaggle: Accelerator).",
            alternative=on_cpu or SETTLE,
            confidence="likely",
            action="change_setting",
        )
    elif case.context.has(UNDER_SLURM):
        yield NO_GPU.finding(
            f"{SEEN} The Slurm job probably did not ask for one.",
            "Ask Slurm for a GPU (--gres=gpu:1), on a partition that has them.",
            alternative=on_cpu or SETTLE,
            confidence="likely",
            action="change_setting",
        )
    elif on_cpu:
        summary = "The checkpoint was saved from a GPU, and PyTorch sees none here."
        yield NO_GPU.finding(
            summary, on_cpu, alternative=SETTLE, confidence="likely", action="change_code"
        )
    elif said and e.host.container:
        yield CONTAINER_NO_GPU.finding(confidence="likely")


@NO_GPU.rule(tier=Tier.UNKNOWN)
def none_for_an_unknown_reason(case: Case) -> Findings:
    if case.stage is None and case.text.has(NEEDS_A_GPU) and not case.evidence.torch.available:
        yield from candidates(SEEN, *POSSIBLE)
