"""Some part of the driver is not there at all: its libraries, its module, or its device files."""

from kernodeck._gpu import tables
from kernodeck._gpu.errors import Cuda, Nvml
from kernodeck._gpu.log_patterns import MISSING_LIBRARY
from kernodeck._packages.shell import Commands
from kernodeck._rules.build.reinstall import needs_of
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, CUDA, DISCRETE, Findings, Tier
from kernodeck._rules.driver.access import WSL_SETUP
from kernodeck._rules.hardware import kernel_log
from kernodeck._text.phrases import pattern

DRIVER_MISSING = CAUSES["driver_missing"]
DRIVER_NOT_LOADED = CAUSES["driver_not_loaded"]
LIBCUDA_MISSING = CAUSES["libcuda_missing"]
CONTAINER_NO_GPU = CAUSES["container_no_gpu"]

FIRST_BLACKWELL_DRIVER = "570"
NO_LIBCUDA = pattern("libcuda.so.1: cannot open shared object file")


@LIBCUDA_MISSING.rule(
    "driver",
    backends=CUDA,
    tier=Tier.CIRCUMSTANTIAL,
    supersedes=("container_no_gpu", "driver_not_loaded", "driver_missing"),
)
def libcuda_missing(case: Case) -> Findings:
    e = case.evidence
    absent = case.finds_no_driver or any(
        name.startswith("libcuda.so") for name in case.text.values(MISSING_LIBRARY)
    )
    if not (absent and (e.nvml.driver or case.nodes("nvidiactl"))):
        return
    version = case.driver_version
    step = f"Install the compute libraries of driver {version or 'you have'}, which hold libcuda."
    if e.host.container:
        step = "Create the container again with NVIDIA_DRIVER_CAPABILITIES=compute,utility."
    yield LIBCUDA_MISSING.finding(
        step=step,
        confidence=case.from_message,
        action="restart_container" if e.host.container else None,
    )


@CONTAINER_NO_GPU.rule(
    "driver",
    backends=DISCRETE,
    tier=Tier.CIRCUMSTANTIAL,
    supersedes=("driver_not_loaded", "driver_missing"),
)
def container_no_gpu(case: Case) -> Findings:
    e, code = case.evidence, CONTAINER_NO_GPU
    if case.stage is None:
        no_libcuda = case.has_exception and case.text.has(NO_LIBCUDA)
        if e.host.container and (case.finds_no_driver or no_libcuda):
            yield code.finding(confidence="likely")
    elif not e.host.container:
        return
    elif case.backend != "cuda":
        if not case.nodes("kfd" if case.backend == "rocm" else "dri/"):
            devices = "the host's kfd and dri" if case.backend == "rocm" else "the host's dri"
            yield code.finding(step=f"Start it again with --device for {devices} devices.")
    elif not case.nodes(r"nvidia\d") and e.nvml.init != Nvml.DRIVER_NOT_LOADED and not e.nvml.gpus:
        if e.host.module_loaded is False and e.host.pci and not e.host.wsl:
            return  # The host has no driver to pass on.
        if case.finds_no_driver or case.cuda_error(Cuda.NO_DEVICE):
            yield code.finding(confidence="confirmed" if e.host.module_loaded else "likely")


@DRIVER_NOT_LOADED.rule(
    "driver", backends=CUDA, tier=Tier.CIRCUMSTANTIAL, supersedes=("driver_missing",)
)
def not_loaded(case: Case) -> Findings:
    e, code = case.evidence, DRIVER_NOT_LOADED
    cards = [gpu for gpu in e.host.pci or () if gpu.vendor == "nvidia"]
    holder = next((gpu.driver for gpu in cards if gpu.driver not in (None, "nvidia")), None)
    installed = e.libcuda.loaded or e.kernel.module_on_disk
    unbound = e.host.module_loaded is False or (cards and all(g.driver != "nvidia" for g in cards))
    if kernel_log.behind(case).other_lines.has(kernel_log.NEEDS_OPEN_MODULE):
        step = "Install the open kernel modules (nvidia-open), then reboot."
        yield code.finding(
            "This GPU works only with NVIDIA's open modules.", step, action="update_driver"
        )
    elif not (case.nvml_error(Nvml.DRIVER_NOT_LOADED) or (installed and unbound and cards)):
        return
    elif e.host.wsl or e.python.system == "Windows":  # There is no module to load.
        step = "Reinstall the NVIDIA driver on Windows, then reboot."
        owner = WSL_SETUP if e.host.wsl else code
        yield owner.finding("Windows' NVIDIA driver does not answer.", step, confidence="likely")
    elif holder == "nouveau":
        step = "Blacklist nouveau, rebuild the initramfs, and reboot."
        yield code.finding("The nouveau driver holds the GPU in place of NVIDIA's.", step)
    elif holder:
        summary = (
            f"The GPU is bound to {holder}, as for a virtual machine, and not to NVIDIA's driver."
        )
        yield code.finding(
            summary, f"Use it in that machine, or release it from {holder} and reboot."
        )
    elif e.host.pci is not None and not cards:
        step = "Make sure that this machine has an NVIDIA GPU, then load the module on the host."
        summary = "The NVIDIA kernel module is not loaded, and the PCI bus shows no NVIDIA GPU."
        yield code.finding(summary, step, confidence="likely")
    elif e.kernel.module_on_disk is False:
        step = "Install this kernel's headers and reinstall the driver to build it, then reboot."
        summary = "There is no NVIDIA module for the running kernel, as after a kernel update."
        yield code.finding(summary, step, action="update_driver")
    elif e.kernel.secure_boot:
        step = (
            "Enrol the key that signs the module (mokutil), or install a signed one, then reboot."
        )
        summary = "The NVIDIA kernel module is not loaded, probably because Secure Boot refuses it."
        yield code.finding(summary, step, confidence="likely")
    else:
        command = None if e.host.container else Commands(e).run("sudo", "modprobe", "nvidia")
        yield code.finding(command=command, confidence=case.from_message)


def _fitting_driver(case: Case) -> str:
    """The card decides before the build does: another build is had more easily."""
    e = case.evidence
    newest = max(needs_of(case, "cuda").capabilities, key=tables.numbers, default=None)
    if last := tables.last_driver(newest):
        return f"NVIDIA driver {last}, the last for this card"
    floor = e.torch.cuda and tables.driver_floor(e.torch.cuda, e.python.system)
    if tables.numbers(newest) >= (10,):
        floor = max(floor or "0", FIRST_BLACKWELL_DRIVER, key=tables.numbers)
        modules = ", with the open modules" if e.python.system == "Linux" else ""
        return f"NVIDIA driver {floor} or later{modules}"
    return f"NVIDIA driver {floor} or later" if floor else "the NVIDIA driver"


@DRIVER_MISSING.rule("driver", backends=CUDA, tier=Tier.CIRCUMSTANTIAL)
def missing(case: Case) -> Findings:
    if not (case.finds_no_driver and (case.surveyed or case.evidence.host.pci)):
        return
    e = case.evidence
    if e.host.module_loaded:
        yield LIBCUDA_MISSING.finding()
        return
    where = ", on the host" if e.host.container else ""
    driver = _fitting_driver(case)
    if "nvidia" in case.vendors:
        step = f"Install {driver}{where}, then reboot and check again."
        yield DRIVER_MISSING.finding(
            "There is an NVIDIA GPU but no driver for it.", step, confidence=case.from_message
        )
    else:
        summary = "There is no NVIDIA driver. Whether there is an NVIDIA GPU could not be seen."
        step = f"If there is one: install {driver}{where}, then reboot and check again."
        yield DRIVER_MISSING.finding(summary, step, confidence="likely")


@DRIVER_MISSING.rule("driver", backends=("rocm", "xpu"), needs_stage=True, tier=Tier.CIRCUMSTANTIAL)
def other_driver_missing(case: Case) -> Findings:
    e = case.evidence
    if e.python.system != "Linux" or e.host.nodes is None or e.host.wsl:
        return
    if case.backend == "rocm" and not case.nodes("kfd"):
        yield DRIVER_NOT_LOADED.finding(
            "The amdgpu kernel driver offers no compute device (kfd).",
            "Load amdgpu. If that fails, install AMD's driver for this kernel and reboot.",
            Commands(e).run("sudo", "modprobe", "amdgpu"),
            confidence="likely",
        )
    elif case.backend == "xpu" and "intel" in case.vendors:
        step = "Install Intel's GPU compute runtime and Level Zero."
        yield DRIVER_MISSING.finding(
            "PyTorch finds no driver for the Intel GPU.", step, confidence="likely"
        )
