"""The driver is sound, but this process cannot reach it or start it."""

from kernodeck._gpu.errors import Cuda, Nvml
from kernodeck._gpu.log_patterns import CUDNN_PART_MISSING, UNUSABLE, wordings
from kernodeck._model.report import Finding
from kernodeck._model.text import private
from kernodeck._packages.shell import Commands, Secret
from kernodeck._rules.candidates import candidates
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, CUDA, DISCRETE, OPTIONAL, WORK_STAGES, Findings, Tier
from kernodeck._rules.driver.unsettled import DRIVER_INIT_FAILED
from kernodeck._rules.driver.wrong_libcuda import libcuda_path
from kernodeck._text.phrases import pattern

FABRIC_NOT_READY = CAUSES["fabric_not_ready"]
UVM_UNAVAILABLE = CAUSES["uvm_unavailable"]
DEVICE_PERMISSION = CAUSES["device_permission"]
CONTAINER_LOST_GPU = CAUSES["container_lost_gpu"]
WSL_SETUP = CAUSES["wsl_setup"]
ALLOCATOR_CONFIG_INVALID = CAUSES["allocator_config_invalid"]

SYSTEM_CALL_FAILED = 304
CONTROL_NODES = {"cuda": r"nvidia", "rocm": r"kfd|dri/", "xpu": r"dri/"}

NODE_DENIED = wordings("device_file_denied")
UNKNOWN_AT_START = pattern("cuda unknown error")
ALLOCATOR_CONFIG = wordings("allocator_config")
# A part of the driver seems absent to a process that cannot reach it.
ABSENT = ("libcuda_missing", "container_no_gpu", "driver_not_loaded", "driver_missing")


@ALLOCATOR_CONFIG_INVALID.rule("driver", "devices", "allocate", OPTIONAL)
def allocator_config(case: Case) -> Findings:
    names = [name for name in case.variables if name.endswith("_ALLOC_CONF")]
    cured = [name for name in names if case.cure("variable", name)]
    if not (cured or case.text.has(ALLOCATOR_CONFIG)):
        return
    name = (cured or names or ["PYTORCH_CUDA_ALLOC_CONF"])[0]
    yield ALLOCATOR_CONFIG_INVALID.finding(
        f"PyTorch cannot use the setting in {name}" + (": it works without it." if cured else "."),
        f"Correct {name}, or unset it.",
        Commands(case.evidence).unset(name),
        confidence="confirmed" if cured else "likely",
        proved=bool(cured),
    )


@FABRIC_NOT_READY.rule(*WORK_STAGES, backends=CUDA, supersedes=("driver_too_old",))
def fabric(case: Case) -> Findings:
    if case.cuda_error(Cuda.SYSTEM_NOT_READY):
        version = case.driver_version or "of the driver's version"
        restart = Commands(case.evidence).run(
            "sudo", "systemctl", "restart", "nvidia-fabricmanager"
        )
        yield FABRIC_NOT_READY.finding(
            step=f"On the host, install nvidia-fabricmanager {version} and start it.",
            command=None if case.evidence.host.container else restart,
        )


@WSL_SETUP.rule(
    "driver",
    backends=DISCRETE,
    tier=Tier.CIRCUMSTANTIAL,
    supersedes=("container_lost_gpu", "device_permission", *ABSENT),
)
def wsl(case: Case) -> Findings:
    e, code = case.evidence, WSL_SETUP
    unusable = (
        case.stage
        or case.finds_no_driver
        or case.cuda_error(Cuda.NO_DEVICE)
        or case.text.has(UNUSABLE)
    )
    if case.cuda_error(Cuda.SYMBOL_NOT_FOUND) and case.starting:
        summary = "The container lacks a library that newer Windows drivers need (CUDA error 500)."
        step = "Update Docker Desktop, or the NVIDIA Container Toolkit inside WSL."
        yield code.finding(summary, step, confidence="likely")
    elif e.host.wsl == 1 and unusable:
        step = "Convert the distribution to WSL 2 from Windows: wsl --set-version NAME 2"
        yield code.finding("This is WSL 1, which cannot use a GPU.", step)
    elif not e.host.wsl or (e.host.container and not case.nodes("dxg") and case.stage):
        return
    elif case.stage and not case.nodes("dxg"):
        step = "Install a current GPU driver on Windows, then run wsl --update there."
        yield code.finding("WSL has no GPU device (dxg).", step)
    elif e.libcuda.init and not e.host.container and "/wsl/" not in (e.libcuda.path or "/wsl/"):
        summary = f"A Linux driver's libcuda{libcuda_path(case)} hides the one that WSL provides."
        yield code.finding(summary, "Uninstall the Linux NVIDIA driver packages inside WSL.")
    elif case.backend in ("cuda", None) and (
        case.finds_no_driver or case.text.has(CUDNN_PART_MISSING)
    ):
        step = (
            "Install a current NVIDIA driver on Windows. If nvidia-smi works here already, put "
            "WSL's library folder on LD_LIBRARY_PATH."
        )
        yield code.finding("WSL's libcuda is not found.", step, confidence="likely")


@CONTAINER_LOST_GPU.rule(
    "driver",
    backends=CUDA,
    tier=Tier.CIRCUMSTANTIAL,
    supersedes=("device_permission", "uvm_unavailable", *ABSENT),
)
def container_lost(case: Case) -> Findings:
    if case.stage:
        filtered = case.evidence.kernel.open_errors.get("/dev/nvidiactl") == "EPERM"
        if case.evidence.host.container and (filtered or case.nvml_error(Nvml.UNKNOWN)):
            yield CONTAINER_LOST_GPU.finding(confidence="confirmed" if filtered else "likely")
    elif case.nvml_error(Nvml.UNKNOWN) and case.evidence.python.system == "Windows":
        yield from candidates("NVML does not start.", "gpu_lost", "driver_mismatch")
    elif case.nvml_error(Nvml.UNKNOWN):
        yield CONTAINER_LOST_GPU.finding(confidence="likely")


@DEVICE_PERMISSION.rule(
    "driver", backends=DISCRETE, tier=Tier.CIRCUMSTANTIAL, supersedes=("uvm_unavailable", *ABSENT)
)
def permission(case: Case) -> Findings:
    e, code = case.evidence, DEVICE_PERMISSION
    ours = case.nodes(CONTROL_NODES[case.backend or "cuda"])
    nodes = [node for node in e.host.nodes or () if node.path in ours]
    shut = [n for n in nodes if not n.usable or e.kernel.open_errors.get(n.path) == "EACCES"]
    # One shut GPU among open ones is how a shared machine hands them out.
    per_gpu = [node for node in nodes if node.path[-1].isdigit()]
    shut = [node for node in shut if node not in per_gpu or set(per_gpu) <= set(shut)]
    if shut:
        name, group = private(shut[0].path, "the GPU's device file"), shut[0].group
        summary = f"This user may not open {name}."
        if e.host.container:
            step = f"Start the container with --group-add and the id of the group that owns {name}."
            yield code.finding(summary, step, action="restart_container")
        elif group and group != "root" and e.python.user:
            member = (Secret(group, "GROUP"), Secret(e.python.user, "USER"))
            command = Commands(e).run("sudo", "usermod", "-aG", *member)
            yield code.finding(summary, "Join the group that owns it, then log in again.", command)
        else:
            yield code.finding(summary, "Have an administrator give you access to it.")
    elif case.nvml_error(Nvml.BLOCKED_BY_SYSTEM):
        yield _blocked(case)
    elif case.nvml_error(Nvml.NO_PERMISSION) or case.text.has(NODE_DENIED):
        yield code.finding(confidence="likely")


def _blocked(case: Case) -> Finding:
    """A cgroup's device filter holds for every group, so joining one would not help."""
    step, action = "Ask the job's scheduler or the container's runtime for a GPU.", "change_setting"
    if "SLURM_JOB_ID" in case.variables:
        step = "Ask Slurm for a GPU (--gres=gpu:1), and run inside that job."
    elif case.evidence.host.container:
        step, action = "Start the container again with the GPU (--gpus all).", "restart_container"
    summary = "The operating system keeps this process from the GPU, usually through a cgroup."
    return DEVICE_PERMISSION.finding(summary, step, confidence="likely", action=action)


@DRIVER_INIT_FAILED.rule("driver", backends=CUDA, tier=Tier.WEAK)
def system_call_failed(case: Case) -> Findings:
    """It is this process that lacks something, so the machine is not at fault."""
    if case.cuda_error(SYSTEM_CALL_FAILED):
        yield DRIVER_INIT_FAILED.finding(
            "The operating system refused the driver a call (CUDA error 304).",
            "Look at this process' limits on threads, open files and memory (ulimit -a), and at any "
            "sandbox around it.",
            confidence="likely",
            action="change_setting",
        )


@UVM_UNAVAILABLE.rule("driver", backends=CUDA, tier=Tier.CIRCUMSTANTIAL, supersedes=ABSENT)
def uvm(case: Case) -> Findings:
    e = case.evidence
    on_linux = e.python.system in ("Linux", None) and not e.host.wsl
    if not (on_linux and case.cuda_error(Cuda.UNKNOWN) and (e.libcuda.init or case.stage is None)):
        return
    if not (case.stage or case.text.has(UNKNOWN_AT_START) or case.starting):
        return  # An unknown error in the middle of a program has other causes.
    code, commands = UVM_UNAVAILABLE, Commands(e)
    if case.nodes("nvidiactl") and not case.nodes("nvidia-uvm"):
        summary = "CUDA's unified-memory device file, nvidia-uvm, is missing."
        if e.host.container:
            step = "On the host run nvidia-modprobe -u -c=0, then start the container again."
            yield code.finding(summary, step)
        else:
            yield code.finding(
                summary, "Create it.", commands.run("sudo", "nvidia-modprobe", "-u", "-c=0")
            )
        return
    reload = (
        commands.run("sudo", "rmmod", "nvidia_uvm"),
        commands.run("sudo", "modprobe", "nvidia_uvm"),
    )
    yield code.finding(
        "The driver fails with error 999, which usually means that nvidia_uvm is in a bad state.",
        "End the programs that use the GPU, then reload nvidia_uvm on the host.",
        None if e.host.container else commands.chain(*reload),
        alternative="Or reboot.",
        confidence="confirmed" if "/dev/nvidia-uvm" in e.kernel.open_errors else "likely",
    )
