"""The next step when the cure is another PyTorch build."""

from dataclasses import dataclass, replace

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers
from kernodeck._model.change import Change
from kernodeck._model.report import Confidence, Finding
from kernodeck._model.text import listed
from kernodeck._packages import wheels
from kernodeck._packages.managers import COMPANIONS, Manager
from kernodeck._packages.tool_commands import NEW_VENV
from kernodeck._packages.wheels import Needs, Wheel
from kernodeck._rules.case import BACKEND_OF_VENDOR, Case
from kernodeck._rules.cause import Cause
from kernodeck._rules.importing.no_wheel import NO_MATCHING_WHEEL

SELECTOR = "https://pytorch.org/get-started/locally/"
RUN_A_CHECK = "kernodeck"


@dataclass(frozen=True)
class Remedy:
    step: str
    command: Change | str | None = None
    wheel: Wheel | None = None
    obstacle: Finding | None = None  # Why no build fits.
    action: str | None = None
    alternative: str | None = None

    @property
    def in_words(self) -> str:
        """The command with what comes before it, to follow a sentence."""
        first = self.command.preparation if isinstance(self.command, Change) else ""
        return f"{first} Run: {self.command}"

    def findings(
        self,
        code: Cause,
        summary: str,
        confidence: Confidence = "confirmed",
        alternative: str | None = None,
    ) -> list[Finding]:
        finding = code.finding(
            summary,
            self.step,
            self.command,
            alternative=(alternative or self.alternative) if self.command else None,
            confidence=confidence,
            action=self.action,
        )
        return [finding, self.obstacle] if self.obstacle else [finding]


def wanted_backend(case: Case) -> str | None:
    """What was asked for, or else what the machine's GPU needs."""
    device = case.evidence.plan.device
    if device != "gpu":
        return device
    backends = [BACKEND_OF_VENDOR[vendor] for vendor in case.vendors]
    return backends[0] if backends else "cpu" if case.has_no_gpu else None


def needs_of(case: Case, backend: str) -> Needs:
    e = case.evidence
    nvidia = (case.backend == "cuda" and e.torch.gpus) or e.libcuda.gpus or e.nvml.gpus or ()
    amd = (case.backend == "rocm" and e.torch.gpus) or e.host.amd_gpus
    discrete = [gpu for gpu in amd if not (gpu.integrated or tables.is_integrated(gpu.gfx))]
    installed = {*e.environment.packages, *e.environment.conda_packages}
    read = [gpu.capability for gpu in nvidia if gpu.capability]
    cards = (gpu.device for gpu in e.host.pci or () if gpu.vendor == "nvidia" and gpu.device)
    # A Jetson's GPU has a PCI id among those of other generations.
    guessed = () if e.host.jetson else filter(None, map(tables.generation_of, cards))
    return Needs(
        backend,
        system=e.python.system,
        machine=e.python.machine,
        python=e.python.version,
        glibc=e.python.glibc,
        musl=e.environment.musl,
        macos=e.host.macos,
        jetson=e.host.jetson,
        driver_cuda=case.driver_cuda,
        capabilities=tuple(dict.fromkeys(read or guessed)),
        gfx=tuple(gpu.gfx for gpu in discrete or amd if gpu.gfx),
        companions=tuple(name for name in COMPANIONS if name in installed),
        installed=e.torch.version,
    )


def another_build(case: Case, backend: str | None, newer: bool = False) -> Remedy:
    e = case.evidence
    if backend is None:
        if case.surveyed:
            return Remedy(f"kernodeck found no GPU to choose a build for. Pick one at {SELECTOR}")
        return Remedy("Check that machine to get the command for its GPU and driver.", RUN_A_CHECK)
    if e.environment.musl:
        step = "Use a system or container with glibc, such as Debian or Ubuntu."
        summary = "PyTorch's wheels need glibc, and this Python uses musl, as on Alpine."
        return _unfit(step, summary, "likely", "configure_host")
    if e.python.standard is False:
        step = "Create the environment again with a 64-bit CPython that is not free-threaded."
        return _unfit(step, "The tables list no build for this kind of Python.", "likely")
    needs = replace(needs_of(case, backend), newer=newer)
    if needs.jetson and backend == "cuda" and not (needs.capabilities and wheels.choose(needs)):
        step = "Install NVIDIA's PyTorch wheel for your JetPack release and its Python version."
        summary = "PyTorch's own wheels serve only Jetson Thor, and Orin with CUDA 13.2 or later."
        return _unfit(step, summary, "confirmed" if needs.capabilities else "likely")
    if unknown := _too_little_known(case, needs):
        return unknown
    wheel = wheels.choose(needs)
    if wheel is None and len(needs.capabilities) > 1:  # No one build serves them all.
        chosen = case.gpu.capability if case.gpu and case.surveyed else None
        needs = replace(needs, capabilities=(chosen or max(needs.capabilities, key=numbers),))
        wheel = wheels.choose(needs)
    if wheel is None:
        return _nothing_fits(needs)
    newest = tables.data()["releases"][-1]["torch"]
    is_newer = numbers(needs.installed)[:2] > numbers(newest)[:2]
    if is_newer and not _only_old_builds_fit(wheel, needs):
        return _beyond_the_tables(case.torch_name)
    vision = wheel.companion("torchvision") if "torchvision" in needs.companions else None
    if tables.refuses_python(vision, needs.python):
        step = f"Update Python to a later patch release, then install PyTorch {wheel.name}."
        summary = f"torchvision {vision} refuses to install on Python {needs.python}."
        return _unfit(step, summary, action="change_interpreter")
    change = Manager(e).install_wheel(wheel, needs.companions)
    return Remedy(_install_step(case, needs, wheel), change, wheel)


def _too_little_known(case: Case, needs: Needs) -> Remedy | None:
    """No build suits every card, so without the card a command could be the wrong one."""
    if needs.backend == "rocm" and not needs.gfx and case.surveyed:
        ids = (gpu.device for gpu in case.evidence.host.pci or () if gpu.vendor == "amd")
        if not any(tables.is_listed("amd_devices", device) for device in ids):
            step = "See whether ROCm supports this GPU. If so, load amdgpu and check again."
            return _unfit(step, "ROCm's driver lists no GPU, so what fits is unknown.", "unknown")
    # A driver older than Blackwell leaves only builds that reach back to old cards.
    any_card = not needs.driver_cuda or numbers(needs.driver_cuda) >= (12, 8)
    unread = {"cuda": not needs.capabilities and any_card, "rocm": not needs.gfx}
    return another_build(case, None) if unread.get(needs.backend) and not case.surveyed else None


def same_build(case: Case, lost_library: str | None = None) -> Remedy:
    """Put the installed build back as it was published."""
    version = case.evidence.torch.version or ""
    row, tag = tables.release(version), version.partition("+")[2]
    if row is None or not tag or "pytorch" in case.evidence.environment.conda_packages:
        return Remedy("Reinstall PyTorch with its dependencies, in the way that you first did.")
    wheel = Wheel(row, tag, case.evidence.torch.cuda)
    change = Manager(case.evidence).reinstall_wheel(wheel, lost_library)
    if not any(pin.startswith("torch==") for pin in change.requirements):
        return Remedy("Install the NVIDIA packages that this PyTorch lacks.", change, wheel)
    return Remedy("Reinstall PyTorch with its dependencies.", change, wheel)


def chosen_build(case: Case) -> Remedy | None:
    """For a missing torch: the release that its metadata or the project's lock file still names."""
    env, manager = case.evidence.environment, Manager(case.evidence)
    step = "PyTorch is listed as installed, but its files are gone. Reinstall it."
    if "pytorch" in env.conda_packages and "torch" in env.packages:
        return Remedy(step, manager.install("pytorch", again=True))
    if "torch" in env.packages:
        is_published = tables.release(env.packages["torch"]) is not None
        return Remedy(step, manager.install("torch", again=True)) if is_published else None
    if "torch" in env.locked and tables.release(env.locked["torch"].version):
        step = "Install the release that the project's lock file names."
        return Remedy(step, manager.install("torch"))
    return None


def matching_companion(case: Case, package: str) -> Remedy | None:
    """The torchvision or torchaudio that was built for the installed torch, if that is known."""
    e = case.evidence
    row, tag = tables.release(e.torch.version), (e.torch.version or "").partition("+")[2]
    if row is None or package not in COMPANIONS or "pytorch" in e.environment.conda_packages:
        return None
    wheel = Wheel(row, tag or None, e.torch.cuda)
    version = wheel.companion(package)
    is_refused = package == "torchvision" and tables.refuses_python(version, e.python.version)
    if not version or is_refused:
        return None
    step = f"Install {package} {version}, which was built for it."
    return Remedy(step, Manager(e).install_companion(wheel, package), wheel)


def _only_old_builds_fit(wheel: Wheel, needs: Needs) -> bool:
    """Whether newer releases have dropped this driver or card, and so will not bring it back."""
    free = wheels.choose(replace(needs, driver_cuda="999", capabilities=()))
    return free is not None and numbers(free.version) > numbers(wheel.version)


def _install_step(case: Case, needs: Needs, wheel: Wheel) -> str:
    if needs.backend == "cpu":
        step = "Install PyTorch's CPU build."
    else:
        driver = "your driver and " if needs.driver_cuda and wheel.cuda else ""
        step = f"Install the build that fits {driver}your {case.gpu_name}."
    if needs.installed and numbers(needs.installed)[:3] != numbers(wheel.version):
        step += f" It is release {wheel.version}, the nearest that does."
    if wheel.cuda:
        unread = "" if needs.capabilities else "card's architecture"
        unread = unread if needs.driver_cuda else "driver's version"
    else:
        unread = "card's architecture" if needs.backend == "rocm" and not needs.gfx else ""
    if unread:
        step += f" The {unread} could not be read, so check again afterwards."
    if case.evidence.environment.externally_managed and case.evidence.environment.manager == "pip":
        step += f" The system manages this Python, so it goes into a new environment, {NEW_VENV}."
    return step


def _nothing_fits(needs: Needs) -> Remedy:
    what, wheel = wheels.obstacle(needs)
    python = ".".join(map(str, numbers(needs.python)[:2]))
    if wheel is None:
        if what == "platform":
            platform = f"{needs.system or 'this system'} {needs.machine or ''}".strip()
            summary = f"The tables list no {needs.backend} build that fits {platform}."
            return _unfit(f"See what is offered for it at {SELECTOR}", summary, "unknown")
        if needs.backend == "cuda" and all(numbers(c) < (7, 5) for c in needs.capabilities):
            summary = f"No build that fits here has kernels for {listed(needs.capabilities)}."
            return _unfit("Use a newer GPU, or build PyTorch from source for this one.", summary)
        return _beyond_the_tables(
            f"A GPU of architecture {listed(needs.capabilities or needs.gfx)}"
        )
    pythons = "Python {} to {}".format(*wheel.release["python"])
    floor = wheel.cuda and tables.driver_floor(wheel.cuda, needs.system)
    newest_python = tables.data()["releases"][-1]["python"][1]
    changes = {
        "python": (f"Python {python}", f"Create the environment again with {pythons}"),
        "driver_cuda": (
            f"a driver for CUDA {needs.driver_cuda}",
            f"Update the NVIDIA driver to {floor} or later",
        ),
        "glibc": (f"glibc {needs.glibc}", "Use a system or container with glibc 2.28 or later"),
        "macos": (f"macOS {needs.macos}", "Update to macOS 14 or later"),
        "several": (
            f"Python {python} and this system",
            f"Use {pythons}" + (f" and driver {floor} or later" if floor else ""),
        ),
    }
    held_back, change = changes[what]
    known = numbers(python) <= numbers(newest_python)
    return _unfit(
        f"{change}, then install PyTorch {wheel.name}.",
        f"No build in the tables of {tables.data()['date']} fits this GPU with {held_back}.",
        "confirmed" if known else "unknown",
        {"driver_cuda": "update_driver", "glibc": "configure_host"}.get(what, "change_interpreter"),
    )


def _beyond_the_tables(subject: str) -> Remedy:
    summary = f"{subject} is not in the tables of {tables.data()['date']}: what fits is unknown."
    return _unfit(f"Look for a build that supports it at {SELECTOR}", summary, "unknown")


def _unfit(
    step: str, summary: str, confidence: Confidence = "confirmed", action: str | None = None
) -> Remedy:
    finding = NO_MATCHING_WHEEL.finding(summary, step, confidence=confidence, action=action)
    return Remedy(step, obstacle=finding, action=action)
