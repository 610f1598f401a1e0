"""Chooses what to install, and with which of the environment's tools, so that the change stays."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernodeck._model.change import Change
from kernodeck._model.evidence import Evidence
from kernodeck._packages import project
from kernodeck._packages.dependents import narrowed
from kernodeck._packages.pins import name_of, tag_of
from kernodeck._packages.requirement_lines import pin_of
from kernodeck._packages.shell import Secret
from kernodeck._packages.tool_commands import Step, ToolCommands
from kernodeck._packages.wheels import Wheel

COMPANIONS = ("torchvision", "torchaudio")
CONDA_TORCH = ("pytorch", "pytorch-cpu", "pytorch-gpu", "libtorch", *COMPANIONS, "cpuonly")
WITHOUT_A_MANIFEST = ("pip", "uv", "conda")
REPLACE_ONLY = ("--force-reinstall", "--no-deps")


class Manager:
    def __init__(self, evidence: Evidence) -> None:
        self._e, self._env = evidence, evidence.environment
        self._tools = ToolCommands(evidence)

    def install(self, *pins: str, tag: str | None = None, again: bool = False) -> Change:
        """Install Python packages, from PyTorch's index for `tag` if there is one.

        With `again`, put back the files of just these packages, at the installed versions.
        """
        if again:
            return self._reinstall(pins, tag)
        pins = tuple(pin if "==" in pin else narrowed(self._e, pin) for pin in pins)
        if not tag and all(name_of(pin) in self._conda_names for pin in pins):
            return self._by_conda(pins)
        if not tag and all(map(self._is_locked_and_absent, pins)):
            return self._as_locked(pins)
        manager = self._env.manager
        if manager == "uv-project":  # `uv run` undoes any install by hand.
            return self._tools.uv_project(pins, tag) if tag else self._tools.uv_add(pins)
        if manager == "poetry":
            return self._tools.poetry(pins, tag)
        if manager == "pixi" and tag:
            return self._tools.pixi_by_manifest(pins, tag)
        if manager == "pixi":
            return self._tools.change(self._tools.pixi_add("--pypi", *pins), pins)
        return self._tools.pip([pins], pins, tag)

    def pip_install(self, *words: str) -> Change:
        """Change the environment itself, leaving any project's settings alone."""
        return self._tools.pip([words], _requirements(words))

    def conda_install(self, *words: str) -> Change:
        by_pixi = self._env.manager == "pixi"
        steps = self._tools.pixi_add(*words) if by_pixi else [self._tools.conda("install", *words)]
        return self._tools.change(steps, _requirements(words))

    def install_wheel(self, wheel: Wheel, companions: Iterable[str]) -> Change:
        """Replace the build. Each pin has its tag, or the installed build would satisfy it."""
        env = self._env
        pins = [f"torch=={wheel.name}", *(self._companion_pin(wheel, name) for name in companions)]
        # The tables describe PyTorch's wheels, not conda's builds, so a wheel replaces those.
        by_conda = tuple(name for name in CONDA_TORCH if name in env.conda_packages)
        if env.manager == "pixi" and by_conda:
            return self._tools.pixi_by_manifest(pins, wheel.tag, by_conda)
        change = self._install_build(pins, wheel.tag, by_conda)
        if env.manager not in WITHOUT_A_MANIFEST:
            return change
        if overwritten := self._overwritten(wheel):
            repair = (*REPLACE_ONLY, *overwritten)
            change = self._tools.pip([repair, *self._pip_passes(pins, by_conda)], pins, wheel.tag)
        if by_conda:
            remove = self._tools.change([self._tools.conda("remove", "--force", *by_conda)], ())
            dry_run = self._tools.pip([("--dry-run", "--ignore-installed", *pins)], pins, wheel.tag)
            change = self._tools.joined(remove, change)
            return replace(change, removals=by_conda, rehearsal=dry_run.steps)
        return change

    def install_companion(self, wheel: Wheel, name: str) -> Change:
        """The torchvision or torchaudio of the installed build, from where that build came."""
        if self._torch_is_from_pypi:
            wheel = replace(wheel, tag=None)
        return self.install_beside_torch(wheel.name, self._companion_pin(wheel, name), wheel.tag)

    def install_beside_torch(self, torch: str, pin: str, tag: str | None) -> Change:
        """With torch pinned too, no installer can settle a conflict by replacing it."""
        change = self._install_build([f"torch=={torch}", pin], tag, ("torch",))
        return replace(change, requirements=(pin,))

    def install_project(self, after: Change | None = None) -> Change | None:
        """What its requirements.txt lists. A project with a manifest has its own tool for that."""
        file, lines = self._e.requirements.project.file, project.requirements(self._e).values()
        if not (file and file.endswith(".txt") and self._env.manager in WITHOUT_A_MANIFEST):
            return None
        # Otherwise a requirement for another torch would replace the build that was just chosen.
        kept = (pin for pin in (after.requirements if after else ()) if name_of(pin) == "torch")
        words: Step = (*kept, "-r", Secret(file, "requirements.txt"))
        change = self._tools.pip([words], list(map(pin_of, lines)), is_prepared=bool(after))
        return self._tools.joined(after, change) if after else change

    def reinstall_wheel(self, wheel: Wheel, lost_library: str | None = None) -> Change:
        """Put back torch and its NVIDIA wheels, and leave the versions of all others alone."""
        env, tag = self._env, None if self._torch_is_from_pypi else wheel.tag
        torch = f"torch=={wheel.name if tag else wheel.version}"
        if "torch" not in env.packages:  # What else is installed is not known.
            return self._tools.pip([("--force-reinstall", torch)], [torch], tag)
        libraries = [f"{name}=={pin}" for name, pin in env.pins.items() if name in env.packages]
        if env.manager == "pixi":
            return self._reinstall([torch, *libraries], tag)
        # Asking for the installed torch brings only what it lacks, which saves gigabytes.
        absent = [f"{name}=={pin}" for name, pin in env.pins.items() if name not in env.packages]
        if lost_library and any(_holds(name_of(pin), lost_library) for pin in absent):
            return self._tools.pip([(torch,)], absent, tag)
        passes = [(*REPLACE_ONLY, torch, *libraries), (torch,)]
        return self._tools.pip(passes, [torch, *libraries, *absent], tag)

    def _is_locked_and_absent(self, pin: str) -> bool:
        name = name_of(pin)
        return name in self._env.locked and name not in self._e.requirements.installed

    def _as_locked(self, pins: Sequence[str]) -> Change:
        """The project has these already. The sync of uv or Poetry would miss an extra's."""
        if self._env.manager == "pixi":
            return self._reinstall(pins, None)
        versions = (self._env.locked[name_of(pin)].version for pin in pins)
        exact = [f"{name_of(p)}=={v}" if v else p for p, v in zip(pins, versions, strict=True)]
        return self._tools.pip([exact], exact, tag_of(exact))

    def _install_build(self, pins: Sequence[str], tag: str | None, spared: Sequence[str]) -> Change:
        """Install, and replace what has the right version but is of another build."""
        if self._env.manager in WITHOUT_A_MANIFEST:
            return self._tools.pip(self._pip_passes(pins, spared), pins, tag)
        change = self.install(*pins, tag=tag)
        if lookalikes := self._lookalikes(pins, spared):
            return self._tools.joined(change, self._reinstall(lookalikes, tag))
        return change

    def _pip_passes(self, pins: Sequence[str], spared: Sequence[str]) -> list[Sequence[str]]:
        lookalikes = self._lookalikes(pins, spared)
        return [pins, (*REPLACE_ONLY, *lookalikes)] if lookalikes else [pins]

    def _lookalikes(self, pins: Iterable[str], spared: Sequence[str]) -> list[str]:
        """The pins that what is installed would satisfy: 0.29.1+cpu passes for `==0.29.1`."""
        installed = {"torch": self._e.torch.version or "", **self._env.packages}
        found = []
        for name, _, version in (pin.partition("==") for pin in pins):
            has = installed.get(name, "")
            if name not in spared and version in (has, has.partition("+")[0]):
                found.append(f"{name}=={version}")
        return found

    def _overwritten(self, wheel: Wheel) -> list[str]:
        """NVIDIA wheels of the wanted CUDA that look installed, but share files with another's."""
        ours = f"-cu{(wheel.cuda or '').partition('.')[0]}"
        names = [name for name in self._env.packages if re.fullmatch(r"nvidia-.*-cu\d+", name)]
        others = {name.rpartition("-")[0] for name in names if not name.endswith(ours)}
        shared = (n for n in names if n.endswith(ours) and n.rpartition("-")[0] in others)
        return [f"{name}=={self._env.packages[name]}" for name in shared]

    def _companion_pin(self, wheel: Wheel, name: str) -> str:
        # Companions for Arm are published without a tag.
        tagged = wheel.tag and self._e.python.machine not in ("aarch64", "arm64")
        return f"{name}=={wheel.companion(name)}" + (f"+{wheel.tag}" if tagged else "")

    @property
    def _torch_is_from_pypi(self) -> bool:
        """PyPI's wheels have their tag in torch/version.py, but not in their metadata."""
        return "+" not in self._env.packages.get("torch", "+")

    @property
    def _conda_names(self) -> dict[str, str]:
        """The packages that conda installed, by their names on PyPI."""
        return {name_of(name): name for name in self._env.conda_packages}

    def _by_conda(self, pins: Sequence[str]) -> Change:
        """pip would write over conda's files, and pixi refuses a package from both sides."""
        present = self._e.requirements.installed
        if present and not any(name_of(pin) in present for pin in pins):
            return self._reinstall(pins, None)  # pip removed them, and conda does not know.
        names = map(name_of, pins)
        specs = (self._conda_names[n] + pin[len(n) :] for n, pin in zip(names, pins, strict=True))
        return self.conda_install(*specs)

    def _reinstall(self, requirements: Sequence[str], tag: str | None) -> Change:
        env, names = self._env, [name_of(requirement) for requirement in requirements]
        versions, conda_names = env.packages, self._conda_names
        pins = [
            f"{name}=={versions[name]}" if name in versions and "==" not in given else given
            for name, given in zip(names, requirements, strict=True)
        ]
        if env.manager == "pixi":
            each = (conda_names.get(name, name) for name in names)
            return self._tools.change([self._tools.pixi_reinstall(*each)], pins)
        if all(name in conda_names for name in names):
            specs = (f"{conda_names[n]}={env.conda_packages[conda_names[n]]}" for n in names)
            step = self._tools.conda("install", "--force-reinstall", "--no-deps", *specs)
            return self._tools.change([step], pins)
        return self._tools.pip([(*REPLACE_ONLY, *pins)], pins, tag or tag_of(pins))


def _holds(wheel: str, library: str) -> bool:
    """Whether an NVIDIA wheel is named for a library, as nvidia-nccl-cu13 is for libnccl.so.2."""
    stem = re.split(r"[._]", library.removeprefix("lib").lower())[0]
    return {"cudart": "runtime", "cublaslt": "cublas"}.get(stem, stem) in wheel.split("-")


def _requirements(words: Sequence[str]) -> list[str]:
    """An installer's arguments, less its options and the channel that `-c` names."""
    pairs = zip(("", *words), words, strict=False)
    return [word for before, word in pairs if not word.startswith("-") and before != "-c"]
