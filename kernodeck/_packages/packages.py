"""Whose code a frame is, and what is known of public packages.

packages.json maps the import name of each well-known package to its distribution on PyPI, or
to null where installing that name would be wrong. Only these names reach a shareable report.
"""

import re
import sys
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from kernodeck import _knowledge
from kernodeck._model.evidence import Evidence
from kernodeck._model.run import Error, Frame
from kernodeck._model.text import private
from kernodeck._packages.pins import normalized as normalized

_INSTALLED = re.compile(r"(?:site|dist)-packages/(?:[^/]+\.egg/)?(\w+)")
_STANDARD = re.compile(
    r"^<frozen|/bin/[\w-]+$|\.exe/__main__\.py$|/lib(?:64)?/python[\d.]+t?/|/Lib/|/python\d+/lib/|^importlib/|\.zip/"
    r"|/lib/(?:ctypes|importlib|multiprocessing|concurrent|asyncio)/|/lib/(?:runpy|subprocess|threading)\.py$"
)
_PLUGIN = re.compile(r"/(?:custom_nodes|extensions|transformers_modules)/([^/]+)/")
_APPLICATIONS = {
    "ComfyUI": re.compile(r"/comfy(?:_extras|_api)?/|(?i:comfyui)/\w+\.py$"),
    "the web UI": re.compile(r"(?i)(?:webui|forge)[^/]*/(?:modules|backend|repositories|\w+\.py$)"),
}
_BEING_BUILT = re.compile(r"/pip-install-[^/]+/([\w.-]+?)(?:_[\da-f]{32})?/")
_NAMESPACES = ("google", "nvidia", "pyannote")
# Frames that only pass a call or an import on, and so say nothing of who wanted it.
_RELAYS = re.compile(
    r"/torch/(?:_ops|_classes|nn/modules/module|utils/_contextlib|__init__)\.py$"
    r"|/numpy/__init__\.py$|/utils/import_utils\.py$|/configuration_utils\.py$|/utils/_validators\.py$"
    r"|/utils/generic\.py$|/utils/deprecation\.py$|/utilities/argparse\.py$"
)
_GENERATED = ("<template>", "<eval_with_key>", "<attrs generated", "<decorator-gen", "<__array_")


class Owner(NamedTuple):
    kind: Literal["package", "plugin", "application", "standard", "user"]
    name: str = ""

    @property
    def shown(self) -> str:
        if self.kind == "plugin":
            return private(f"the add-on {self.name}", "an add-on")
        if self.kind == "package":
            return shown(self.name)
        return {"application": self.name, "standard": "Python", "user": "the program"}[self.kind]


def _known() -> dict[str, str | None]:
    table: dict[str, str | None] = _knowledge.read("packages.json")
    return table


def is_public(module: str) -> bool:
    top = module.partition(".")[0]
    return top in _known() or top in sys.stdlib_module_names


def distribution_of(module: str) -> str | None:
    """The name to install for an import, if it is known. It is never guessed."""
    two_parts = ".".join(module.split(".")[:2])
    return _known().get(two_parts) or _known().get(module.partition(".")[0])


def is_installed_apart(module: str) -> bool:
    """Whether it has a distribution of its own, as the parts of a namespace package have."""
    top, _, part = module.partition(".")
    return bool(part) and (top in _NAMESPACES or distribution_of(module) != distribution_of(top))


def module_named(name: str) -> str | None:
    """The import name of a public package, from that or from its distribution's name."""
    return _by_any_name().get(normalized(name))


@cache
def _by_any_name() -> dict[str, str]:
    by_distribution = {normalized(found): module for module, found in _known().items() if found}
    return by_distribution | _variants() | {normalized(module): module for module in _known()}


def _variants() -> dict[str, str]:
    variants: dict[str, str] = _knowledge.read("libraries.toml")["variants"]
    return variants


def installed_as(evidence: Evidence, module: str) -> str | None:
    """The installed distribution of an import name, such as opencv-python-headless for cv2."""
    usual = (found for name, found in _known().items() if found and name.startswith(f"{module}."))
    names = [distribution_of(module) or module, *(n for n, m in _variants().items() if m == module)]
    installed = evidence.requirements.installed
    return next((name for name in map(normalized, (*names, *usual)) if name in installed), None)


def shown(module: str, stand_in: str = "a package") -> str:
    return module if is_public(module) else private(module, stand_in)


def as_distribution(evidence: Evidence, module: str) -> str:
    """The name that an installer takes, as far as it is known: scikit-learn for sklearn."""
    known = is_public(module) and (installed_as(evidence, module) or distribution_of(module))
    return known or shown(module)


def with_version(evidence: Evidence, module: str) -> str:
    """`transformers 4.44.2`, as far as the evidence knows the version."""
    version = installed_version(evidence, module)
    return f"{shown(module)} {version}" if version and is_public(module) else shown(module)


def installed_version(evidence: Evidence, module: str) -> str | None:
    if module == "torch" and evidence.torch.version:
        return evidence.torch.version
    name = installed_as(evidence, module) or normalized(distribution_of(module) or module)
    return evidence.requirements.installed.get(name) or evidence.environment.packages.get(name)


def is_installed(path: str) -> bool:
    """Whether the file lies among an environment's packages, and not in a source folder."""
    return bool(_INSTALLED.search(path.replace("\\", "/")))


def owner_of(path: str) -> Owner:
    path = path.replace("\\", "/")
    if installed := _INSTALLED.findall(path):
        return Owner("package", installed[-1])
    if built := _BEING_BUILT.search(path):
        return Owner("package", module_named(built[1]) or built[1])
    if plugin := _PLUGIN.search(path):
        return Owner("plugin", plugin[1])
    if _STANDARD.search(path):
        return Owner("standard")
    for name, folders in _APPLICATIONS.items():
        if folders.search(path):
            return Owner("application", name)
    parts = path.split("/")[:-1]
    if cloned := _cloned_package(parts):
        return Owner("package", cloned)
    if path.startswith((".../", "…/")) and len(parts) > 1:  # Whoever pasted it shortened it.
        return Owner("package", parts[1]) if parts[1] in _known() else Owner("user")
    return Owner("user")


def _cloned_package(folders: list[str]) -> str | None:
    """A package that runs from its own repository, as in peft/src/peft or vllm-main/vllm."""
    inside = [folder for folder in folders if folder not in ("src", "python")]
    for repository, folder in pairwise(inside):
        name = re.sub(r"-(?:main|master|v?\d.*)$", "", normalized(repository))
        if folder in _known() and module_named(name) == folder:
            return folder
    return None


def is_generated(frame: Frame) -> bool:
    """Code that a library made from a string, as dataclasses, Jinja and torch.fx do."""
    if frame.file == "<string>":
        return frame.function != "<module>"  # That is the code of `python -c`.
    return frame.file.startswith(_GENERATED)


def callers(frames: Iterable[Frame]) -> list[Owner]:
    """Who took part in the call, innermost first, without Python's own frames and mere relays."""
    telling = (f for f in frames if not _RELAYS.search(f.file.replace("\\", "/")))
    owners = (owner_of(frame.file) for frame in telling if not is_generated(frame))
    return list(dict.fromkeys(owner for owner in owners if owner.kind != "standard"))


def imported_package(error: Error) -> Owner | None:
    """The package whose top-level code was running. Under `python -m` that is the program."""
    frames = [f for f in error.frames if owner_of(f.file).kind != "standard"]
    top_level = next((frame for frame in frames if frame.function == "<module>"), None)
    if top_level is None or (top_level is frames[-1] and "__init__" not in top_level.file):
        return None
    owner = owner_of(top_level.file)
    is_a_script = top_level.file.endswith(("__main__.py", "setup.py"))
    return owner if owner.kind == "package" and not is_a_script else None
