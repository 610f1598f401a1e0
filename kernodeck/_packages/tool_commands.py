"""The commands of pip, uv, Poetry, pixi and conda that install a list of pins."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers
from kernodeck._model.change import Change, ManifestEdit
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Locked
from kernodeck._model.text import listed, private
from kernodeck._packages.pins import name_of
from kernodeck._packages.shell import Commands, Secret, Word, arguments

INDEX = "https://download.pytorch.org/whl/"
NEW_VENV = "torch-env"
# Earlier pips misread the metadata of PyTorch's index, and then find no typing_extensions.
OLDEST_PIP = "23.2"
Step = tuple[Word, ...]


class ToolCommands:
    def __init__(self, evidence: Evidence) -> None:
        self._e, self._env = evidence, evidence.environment
        self._commands = Commands(evidence)
        self._project = Secret(self._env.project or ".", ".")

    def pip(
        self,
        passes: Sequence[Sequence[Word]],
        pins: Sequence[str],
        tag: str | None = None,
        is_prepared: bool = False,
    ) -> Change:
        """One `pip install` for each of `passes`, after whatever pip itself needs.

        With `is_prepared`, an earlier command has seen to that.
        """
        env, python = self._env, self._commands.python
        if env.manager in ("uv", "uv-project") or (env.manager == "pixi" and self._lacks_pip):
            # uv prefers any extra index to --index-url, but none to --index.
            index: Step = ("--index", self._index(tag)) if tag else ()
            uv = ("pixi", "exec", "uv") if env.manager == "pixi" else ("uv",)
            # A project's own indexes are read from its folder.
            folder = ("--directory", self._project) if env.manager == "uv-project" else ()
            install = (*uv, "pip", "install", *folder, "--python", python)
            return self.change([(*install, *words, *index) for words in passes], pins, tag)
        steps: list[Step] = []
        first = self._how_to_get_pip()
        pip: Step = (python, "-m", "pip")
        if "python_embeded" in python.value:  # Portable ComfyUI starts it without the user site.
            pip = (python, "-s", "-m", "pip")
        if env.externally_managed:  # pip refuses to change the system's Python.
            windows = self._e.python.system == "Windows"
            inside = f"{NEW_VENV}\\Scripts\\python.exe" if windows else f"{NEW_VENV}/bin/python"
            steps.append((python, "-m", "venv", "--system-site-packages", NEW_VENV))
            pip = (inside, "-m", "pip")
        elif self._lacks_pip and not first:
            steps.append((python, "-m", "ensurepip"))
        old = "pip" in env.packages and numbers(env.packages["pip"]) < numbers(OLDEST_PIP)
        if tag and (steps or old or self._lacks_pip):
            steps.append((*pip, "install", f"pip>={OLDEST_PIP}"))
        index = ("--index-url", self._index(tag)) if tag else self._locked_index(pins)
        steps = [] if is_prepared else steps
        steps += [(*pip, "install", *words, *index) for words in passes]
        return self.change(steps, pins, tag, preparation=first, needs_a_person=bool(first))

    def uninstall(self, names: Sequence[str]) -> Change:
        """Poetry and pixi need no command: they remove what leaves their lock file."""
        python, manager = self._commands.python, self._env.manager
        if manager in ("uv", "uv-project"):
            return self.change([("uv", "pip", "uninstall", "--python", python, *names)], ())
        by_pip: Step = (python, "-m", "pip", "uninstall", "--yes", *names)
        return self.change([by_pip] if manager in ("pip", "conda") else [], ())

    def _locked_index(self, pins: Sequence[str]) -> Step:
        """pip does not read Poetry's sources, so it is told the one that the lock file names."""
        locked = (self._env.locked.get(name_of(pin), Locked()) for pin in pins)
        index, *others = {package.index for package in locked} or {None}
        return ("--index-url", Secret(index, "INDEX")) if index and not others else ()

    @property
    def _lacks_pip(self) -> bool:
        return self._e.probes.get("environment") == "ok" and "pip" not in self._env.packages

    def _how_to_get_pip(self) -> str:
        """What a person must do first, where ensurepip cannot bring pip. Else nothing."""
        env, python = self._env, self._e.python
        if env.externally_managed and env.can_ensure_pip is False:
            package = "python{}.{}-venv".format(*numbers(python.version or "3.0"))
            return f" First install venv, which Debian and Ubuntu call {package}."
        if env.externally_managed or not self._lacks_pip:
            return ""
        if env.system_python and python.prefix == "/usr":  # Debian turns ensurepip off there.
            return " First install pip, which most Linux systems call python3-pip."
        if env.can_ensure_pip is not False:
            return ""
        return " This Python has no pip. First run get-pip.py with it, as pip's manual describes."

    def uv_add(self, pins: Sequence[str]) -> Change:
        home = self._torch_home("--optional") if _include_torch(pins) else ()
        return self.change([("uv", "add", "--project", self._project, *home, *pins)], pins)

    def uv_project(self, pins: Sequence[str], tag: str) -> Change:
        """`uv add --index` would make PyTorch's index the first source of every package."""
        pins = [*pins, *self._index_only(pins, tag)]
        edit = self._edit(pins, tag)
        add = ("uv", "add", "--project", self._project, *self._torch_home("--optional"))
        steps: list[Step] = [(*add, "--no-sync", *pins)]
        # Wheels of two CUDA releases own the same files. If the old ones stayed, the next
        # `uv sync` would remove them, and with them the files of the new ones.
        stale = self._build_libraries if self._replaces_torch(pins) else []
        if stale:
            steps.append(("uv", "pip", "uninstall", "--python", self._commands.python, *stale))
        source = f'{{ index = "{edit.index_name}" }}'
        sources = listed(f"{name} = {source}" for name in edit.packages)
        first = (
            " First edit pyproject.toml. Add a [[tool.uv.index]] table with the lines"
            f' name = "{edit.index_name}", url = "{self._shown_index(tag)}" and explicit = true.'
            f" Under [tool.uv.sources], set {sources}."
        )
        # An exact sync would remove the packages of extras, and those installed by hand.
        sync = ("uv", "sync", "--project", self._project, *self._torch_home("--extra"))
        steps.append((*sync, "--inexact"))
        return self.change(steps, pins, tag, edit=edit, preparation=first, removals=tuple(stale))

    def _torch_home(self, option_for_an_extra: str = "") -> Step:
        """A new pin must replace the project's old one. Anywhere else, the two would conflict."""
        if self._env.torch_extra:
            return (option_for_an_extra, Secret(self._env.torch_extra, "EXTRA"))
        return ("--group", Secret(self._env.torch_group, "GROUP")) if self._env.torch_group else ()

    @property
    def _build_libraries(self) -> list[str]:
        """What an installed build brought, and another build brings under another name."""
        pinned = [name for name in self._env.pins if re.search(r"-cu\d+$", name)]
        return [name for name in self._env.packages if name in pinned or "triton" in name]

    def _replaces_torch(self, pins: Sequence[str]) -> bool:
        return pins[0].startswith("torch==") and pins[0][7:] != self._env.packages.get("torch")

    def poetry(self, pins: Sequence[str], tag: str | None) -> Change:
        poetry: Step = ("poetry", "-C", self._project)
        add = (*poetry, "add", *(self._torch_home() if _include_torch(pins) else ()))
        if not tag:
            return self.change([(*add, *pins)], pins)
        name, pins = f"pytorch-{tag}", [*pins, *self._index_only(pins, tag)]
        source = (*poetry, "source", "add", "--priority=explicit", name, self._index(tag))
        return self.change([source, (*add, "--source", name, *pins)], pins, tag)

    def _index_only(self, pins: Sequence[str], tag: str) -> list[str]:
        """A project takes from PyTorch's index only the packages that it names.

        Each gets a bound that rules nothing out: torch pins them, and the tool would add its own.
        """
        torch = next((pin[7:] for pin in pins if pin.startswith("torch==")), None)
        return [f"{name}>=0" for name in tables.index_only(torch, tag)] if torch else []

    def pixi_by_manifest(
        self, pins: Sequence[str], tag: str | None, by_conda: tuple[str, ...] = ()
    ) -> Change:
        """`pixi add` could not name an index before pixi 0.76."""
        pins = [*pins, *self._index_only(pins, tag)] if tag else pins
        edit = replace(self._edit(pins, tag), conda_removals=by_conda)
        index = f', index = "{self._shown_index(tag)}"' if tag else ""
        lines = (f'{name} = {{ version = "{v}"{index} }}' for name, v in edit.packages.items())
        first = " First edit pixi's manifest."
        if by_conda:
            first += " Take out any conda PyTorch packages."
        first += f" Under this environment's pypi-dependencies, set {listed(lines)}."
        step = self._pixi("install", *self._pixi_environment)
        return self.change([step], pins, tag, edit=edit, preparation=first, removals=by_conda)

    def pixi_add(self, *words: str) -> list[Step]:
        if not self._pixi_environment:
            return [self._pixi("add", *words)]
        # By itself, `pixi add` installs the default environment and no other.
        add = self._pixi("add", "--no-install", *words)
        return [add, self._pixi("install", *self._pixi_environment)]

    def pixi_reinstall(self, *names: str) -> Step:
        return self._pixi("reinstall", *self._pixi_environment, *names)

    def _pixi(self, verb: str, *words: Word) -> Step:
        return ("pixi", verb, "--manifest-path", self._project, *words)

    @property
    def _pixi_environment(self) -> Step:
        name = self._env.pixi_environment
        return ("--environment", Secret(name, "NAME")) if name and name != "default" else ()

    def conda(self, verb: str, *words: str) -> Step:
        prefix = self._e.python.prefix
        where = ("--prefix", Secret(prefix, "ENVIRONMENT")) if prefix else ()
        # conda forgets the channel that an environment was made from, and would mix in its default.
        if verb == "install" and self._env.conda_forge and "-c" not in words:
            words = ("-c", "conda-forge", *words)
        return (self._env.conda_tool, verb, *where, *words)

    def _index(self, tag: str) -> Word:
        mirror = self._env.torch_index
        return Secret(f"{mirror.rstrip('/')}/{tag}", INDEX + tag) if mirror else INDEX + tag

    def _shown_index(self, tag: str) -> str:
        index = self._index(tag)
        return private(*index) if isinstance(index, Secret) else index

    def _url(self, tag: str | None) -> str | None:
        return arguments([self._index(tag)])[0] if tag else None

    def _edit(self, pins: Iterable[str], tag: str | None) -> ManifestEdit:
        packages = {name_of(pin): pin[len(name_of(pin)) :] for pin in pins}
        return ManifestEdit(packages, f"pytorch-{tag}" if tag else None, self._url(tag))

    def change(
        self, steps: Sequence[Step], pins: Iterable[str], tag: str | None = None, **more: Any
    ) -> Change:
        command = self._commands.chain(*(self._commands.run(*step) for step in steps))
        lists = tuple(map(arguments, steps))
        return Change(command, lists, tuple(pins), index_url=self._url(tag), **more)

    def joined(self, first: Change, second: Change) -> Change:
        """Both in turn, described as the one that installs."""
        command = self._commands.chain(first.command, second.command)
        described = first if first.requirements else second
        return replace(described, command=command, steps=first.steps + second.steps)


def _include_torch(pins: Iterable[str]) -> bool:
    return "torch" in map(name_of, pins)
