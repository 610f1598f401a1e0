"""Finds the packages that are compiled against torch, and reads what each of their libraries needs."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from probe_worker import files
from probe_worker.binaries import fatbin, formats
from probe_worker.binaries.formats import Binary
from probe_worker.session import Session, or_none
from probe_worker.stages.requirements import distributions

# It uses no library of torch, and chooses among its own by torch's version of CUDA.
ALWAYS_READ = ("bitsandbytes",)
NEVER_READ = re.compile(r"torch|nvidia-.*")
LIBRARY = re.compile(r"^([^,\n]+\.(?:so(?:\.[\d.]+)?|pyd|dll|dylib)),", re.M)
FOR_ONE_PYTHON = re.compile(r"\.(cpython-|cp)3\d+")
IN_TORCH = re.compile(r"(lib)?(torch(?!audio|vision|codec)|c10|caffe2)\w*\.(so|dll)")
OF_TORCH = re.compile(r"(lib)?(torch|c10)(_(cpu|python|hip|xpu|cuda(_cu|_cpp)?))?\.(so|dll)")
# Names in torch's namespaces, as GCC and then as MSVC spells them, and those of its C interface.
TORCH_SYMBOL = re.compile(
    rb"_Z(T[VISHW]|GV)?Z?N[VKRO]*(2at|3c10|5torch|6caffe2)|\?.*@(at|c10|torch|caffe2)@@|(aoti_)?torch_"
)
# The libraries whose number is the major version of CUDA. A bundled copy has a hash in its name.
OF_CUDA = re.compile(r"(?:lib)?(?:cudart|cublas)(?:64_|(?:[.-]\w{8})?\.so\.)(1\d)")


class Torch:
    """What the installed torch provides. `symbols` is None unless all of it could be read."""

    def __init__(self, session: Session) -> None:
        spec = session.path.find("torch")
        self.folder = os.path.dirname(str(spec and spec.origin))
        # conda keeps torch's libraries with the environment's others.
        places = [(sys.prefix, "lib"), (sys.prefix, "Library", "bin"), (self.folder, "lib")]
        self.libraries = {
            name: os.path.join(*place, name)
            for place in places[0 if self.folder.startswith(sys.prefix) else 2 :]
            for name in filter(IN_TORCH.fullmatch, files.listing(*place))
        }
        is_whole = any("torch_cpu" in name for name in self.libraries)
        self.symbols = (
            or_none(lambda: _exports(list(self.libraries.values()))) if is_whole else None
        )

    @property
    def has_cxx11_abi(self) -> bool | None:
        if self.symbols is None or "c10.dll" in self.libraries:
            return None
        return any(b"torchCheckFail" in name and b"__cxx11" in name for name in self.symbols)


def describe(session: Session) -> None:
    found = {}
    for name, (version, folder) in distributions(session.path.entries).items():
        paths = [] if NEVER_READ.fullmatch(name) else _libraries_of(session, name, folder)
        if name in ALWAYS_READ or any(map(_uses_torch, paths)):
            found[name] = (version, paths)
    if not found:
        return
    torch = Torch(session)
    abi = torch.has_cxx11_abi
    packages = {
        name: {"version": version, "libraries": _described(paths, torch, abi)}
        for name, (version, paths) in found.items()
    }
    session.facts("binaries", packages=packages, cxx11_abi=abi)


def _libraries_of(session: Session, name: str, metadata: str) -> list[str]:
    site, record = os.path.dirname(metadata), files.read(metadata, "RECORD") or ""
    spec = None
    if not record or "editable" in record:  # Its libraries lie where it was built.
        spec = or_none(lambda: session.path.find(name.replace("-", "_")))
    if spec and spec.submodule_search_locations:
        walked = (found for top in spec.submodule_search_locations for found in os.walk(top))
        record += "".join(f"\n{folder}{os.sep}{n}," for folder, _, names in walked for n in names)
    return [
        os.path.join(site, path)
        for path in dict.fromkeys(LIBRARY.findall(record))
        if path.endswith(EXTENSION_SUFFIXES[0]) or not FOR_ONE_PYTHON.search(os.path.basename(path))
    ]


def _read(path: str) -> Binary:
    if not os.path.isfile(path):  # Opening a pipe would wait for good.
        raise FileNotFoundError(path)
    return formats.read(path)


def _uses_torch(path: str) -> bool:
    return any(map(OF_TORCH.fullmatch, or_none(lambda: _read(path).libraries()) or ()))


def _exports(paths: list[str]) -> set[bytes]:
    return set().union(*(_read(path).exports() for path in paths))


def _described(paths: list[str], torch: Torch, cxx11_abi: bool | None) -> list[dict[str, object]]:
    """The libraries that use torch or CUDA, and those of which that cannot be told."""
    own_names = set(map(os.path.basename, paths))
    own_symbols = or_none(lambda: _exports(list(filter(_uses_torch, paths)))) or set()
    libraries: list[dict[str, object]] = []
    for path in paths:
        facts: dict[str, object] = {}
        try:
            binary = _read(path)
            needed = binary.libraries()
            if any(map(OF_TORCH.fullmatch, needed)):
                facts.update(uses_torch=True, **_against(torch, cxx11_abi, binary, own_symbols))
            runtime = next(filter(None, map(OF_CUDA.match, needed)), None)
            if runtime:
                is_found = runtime.string in own_names or _is_installed(runtime.string, torch)
                facts.update(cuda=int(runtime.group(1)), finds_cuda=is_found)
            if facts:
                facts["kernels"] = or_none(lambda: fatbin.kernels(binary))  # noqa: B023
        except (OSError, ValueError):
            facts = {"unreadable": True}
        if facts:
            libraries.append({"name": os.path.basename(path), **facts})
    return libraries


def _against(
    torch: Torch, cxx11_abi: bool | None, binary: Binary, own_symbols: set[bytes]
) -> dict[str, object]:
    if torch.symbols is None:
        return {}
    wanted = set(filter(TORCH_SYMBOL.match, binary.imports())) - own_symbols
    missing = wanted - torch.symbols
    # The old ABI spells a string `Ss`, and the new one has `__cxx11` in it.
    is_new = any(b"__cxx11" in name for name in wanted)
    is_old = not is_new and any(b"Ss" in name for name in missing)
    parts = filter(OF_TORCH.fullmatch, binary.libraries())
    return {
        "wanted": len(wanted),
        "missing": len(missing),
        "other_abi": cxx11_abi is not None and (is_old if cxx11_abi else is_new),
        "absent": [name for name in parts if name not in torch.libraries],
    }


def _is_installed(library: str, torch: Torch) -> bool:
    """Whether a CUDA library is among torch's, in one of NVIDIA's wheels, or known to the loader."""
    nvidia = os.path.join(os.path.dirname(torch.folder), "nvidia")
    folders = [torch.folder, sys.prefix, *(os.path.join(nvidia, n) for n in files.listing(nvidia))]
    in_a_folder = any(files.exists(folder, "lib", library) for folder in folders)
    return in_a_folder or or_none(lambda: ctypes.CDLL(library)) is not None
