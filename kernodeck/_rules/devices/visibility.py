"""A GPU is hidden, or is not the one that was meant."""

import re

from kernodeck._gpu import tables
from kernodeck._gpu.errors import NONE_VISIBLE, Cuda
from kernodeck._gpu.log_patterns import MIG_COUNT, NO_KERNELS, UNUSABLE
from kernodeck._model.plan import DRIVER_STAGES
from kernodeck._model.text import private
from kernodeck._packages.shell import Commands
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, CUDA, DISCRETE, WORK_STAGES, Findings

MIG_SETUP = CAUSES["mig_setup"]
DEVICES_MASKED = CAUSES["devices_masked"]
DEVICE_INDEX_OUT_OF_RANGE = CAUSES["device_index_out_of_range"]
INTEGRATED_GPU_SELECTED = CAUSES["integrated_gpu_selected"]
DEVICE_ORDER = CAUSES["device_order"]

# With no GPU in sight, the driver's other faults cannot be what the user meets first.
BEHIND_A_MASK = ("driver_too_old", "driver_mismatch", "driver_stub", "wsl_setup")


@MIG_SETUP.rule(*DRIVER_STAGES, backends=CUDA, supersedes=("devices_masked", *BEHIND_A_MASK))
def mig(case: Case) -> Findings:
    mask = case.variables.get("CUDA_VISIBLE_DEVICES", "")
    split = any(gpu.mig for gpu in case.evidence.nvml.gpus or ())
    if case.text.has(MIG_COUNT) and (split or mask.startswith("MIG-")):
        yield MIG_SETUP.finding("PyTorch counted more MIG instances than a process can use.")
    elif mask.startswith("MIG-") and (split or case.stage is None) and _sees_none(case):
        yield MIG_SETUP.finding("CUDA finds no MIG instance of that name.", confidence="likely")
    elif split and case.cuda_error(Cuda.NO_DEVICE) and not case.cure("variable"):
        yield MIG_SETUP.finding(confidence="likely")


def _sees_none(case: Case) -> bool:
    if case.stage:
        return case.stage == "driver" and (case.backend != "cuda" or case.cuda_error(*NONE_VISIBLE))
    failed = case.cuda_error(Cuda.NO_DEVICE) or (
        case.cuda_error(Cuda.INVALID_DEVICE) and case.starting
    )
    return failed or (case.text.has(UNUSABLE) and not case.cuda_errors)


def why_hidden(mask: str, count: int | None) -> str | None:
    """Why this mask leaves no GPU, by CUDA's rules. None if it may leave some."""
    entries = [entry.strip() for entry in mask.split(",")]
    first = re.match(r"[+-]?\d{1,9}", entries[0])
    if not mask.strip():
        return "it is empty"
    if mask.lstrip()[0] in "\"'":
        return "its quotes are part of its value"
    if entries[0].startswith(("GPU-", "MIG-")):
        return None
    if first is None or int(first[0]) < 0:
        return "it does not begin with a GPU's number or UUID"
    if count is not None and int(first[0]) >= count:
        return f"it names a GPU that does not exist, as the last one is number {count - 1}"
    return "it names a GPU twice" if len(set(entries)) < len(entries) else None


@DEVICES_MASKED.rule("driver", backends=DISCRETE, supersedes=BEHIND_A_MASK)
def masked(case: Case) -> Findings:
    if not _sees_none(case):
        return
    for name in case.masks:
        tried, mask = case.experiments("variable", name), case.variables[name]
        cure = case.cure("variable", name)
        count = cure.count if cure else len(case.evidence.nvml.gpus or ()) or None
        reason = why_hidden(mask, count)
        if not cure and (not reason or any(x.cured is False for x in tried)):
            continue
        summary = f"{name}{private(f'={mask!r}', '')} hides every GPU"
        summary += f": {reason}." if reason else "."
        if cure:
            summary += f" Without it, {count} {'is' if count == 1 else 'are'} visible."
        if "SLURM_JOB_ID" in case.variables:
            # The other GPUs belong to other jobs.
            step = f"Ask Slurm for a GPU (--gres=gpu:1), and leave {name} as Slurm sets it."
            command = None
        else:
            step = f"Unset {name}, or set it to the GPUs that you may use."
            command = Commands(case.evidence).unset(name)
        yield DEVICES_MASKED.finding(
            summary, step, command, confidence="confirmed" if cure else "likely", proved=bool(cure)
        )
        return


@DEVICE_INDEX_OUT_OF_RANGE.rule("devices")
def index_out_of_range(case: Case) -> Findings:
    code = DEVICE_INDEX_OUT_OF_RANGE
    index, count = case.evidence.plan.device_index, case.evidence.torch.count
    if case.stage is None:
        if case.cuda_error(Cuda.INVALID_DEVICE) and not case.starting:
            step = (
                "Use a GPU number below torch.cuda.device_count(), and start no more processes "
                "than there are GPUs (--nproc_per_node). CUDA_VISIBLE_DEVICES renumbers them from 0."
            )
            yield code.finding(step=step, confidence="likely")
    elif count is not None and index >= count > 0:
        summary = f"There is no GPU {index}: PyTorch sees {count}, numbered from 0"
        summary += f" whatever {case.masks[0]} calls them." if case.masks else "."
        indices = f"0 to {count - 1}" if count > 1 else "0"
        yield code.finding(summary, f"Use --device-index {indices}.")


@INTEGRATED_GPU_SELECTED.rule(*WORK_STAGES, backends=("rocm",), supersedes=("arch_unsupported",))
def integrated(case: Case) -> Findings:
    gpus = case.evidence.torch.gpus or case.evidence.host.amd_gpus
    discrete = [gpu for gpu in gpus if not (gpu.integrated or tables.is_integrated(gpu.gfx))]
    no_kernels = case.text.has(NO_KERNELS) or case.cuda_error(Cuda.NO_KERNEL_IMAGE)
    archs = case.evidence.torch.archs
    if not (no_kernels and 0 < len(discrete) < len(gpus)):
        return
    if archs and discrete[0].gfx not in archs:
        return  # The card would fail too.
    # The index holds only if the order is HIP's own, and no such mask has changed it already.
    unmasked = case.stage and not {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} & set(case.masks)
    index = ",".join(str(gpu.index) for gpu in discrete)
    command = Commands(case.evidence).export("HIP_VISIBLE_DEVICES", index) if unmasked else None
    yield INTEGRATED_GPU_SELECTED.finding(command=command, confidence="likely")


def order_differs(case: Case) -> bool:
    """Whether an index that the user would read off nvidia-smi means another card to CUDA."""
    seen = case.evidence.libcuda.gpus
    mask = case.variables.get("CUDA_VISIBLE_DEVICES")
    if mask is None:
        addresses = [gpu.address for gpu in seen if gpu.address]
        return addresses != sorted(addresses)
    physical = {gpu.uuid: str(gpu.index) for gpu in case.evidence.nvml.gpus or ()}
    asked = [entry.strip() for entry in mask.split(",")]
    pairs = zip(asked, seen, strict=False)
    return any(entry.isdigit() and physical.get(gpu.uuid, entry) != entry for entry, gpu in pairs)


@DEVICE_ORDER.remark(backends=CUDA)
def device_order(case: Case) -> Findings:
    if case.variables.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return
    command = Commands(case.evidence).export("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    models = {gpu.name for gpu in case.evidence.nvml.gpus or () if gpu.name}
    if case.surveyed and order_differs(case):
        summary = "PyTorch numbers the GPUs in another order than nvidia-smi."
        yield DEVICE_ORDER.finding(summary, command=command)
    elif not case.surveyed and len(models) > 1:
        summary = "The GPUs differ, so PyTorch may number them in another order than nvidia-smi."
        yield DEVICE_ORDER.finding(summary, command=command, confidence="likely", severity="note")
