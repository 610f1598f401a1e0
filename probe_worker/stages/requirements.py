"""What is installed and what torch asks for, from metadata alone. Nothing is imported."""

from __future__ import annotations

import itertools
import os
import re

from probe_worker import files
from probe_worker.session import Session

METADATA_FOLDER = re.compile(r"([\w.]+)-([^-]+?)(?:-py[\d.]+)?\.(?:dist|egg)-info$")
REQUIRES = re.compile(r"\nRequires-Dist: (.{1,300})$", re.M)
LEFT_OUT = re.compile(r"extra ?==|@")  # An address can hold a password.
INSTALLED_FILE = re.compile(r"(.*(?:site|dist)-packages)[\\/](\w+)")
# A missing runtime library stops the import by itself, and a system may well provide it.
RUNTIMES = ("nvidia-", "cuda-", "intel-", "onemkl-", "rocm", "mkl", "tbb")
# Parts of torch that `import torch` leaves for later, so that their loss shows only then.
LATE_PARTS = ("torch/_dynamo", "torch/_inductor", "torch/onnx", "torch/distributed/fsdp")


def distributions(entries: list[str]) -> dict[str, tuple[str, str]]:
    """The version and the metadata folder of each, by name. The first on the path counts."""
    found: dict[str, tuple[str, str]] = {}
    for entry in (entry or "." for entry in entries):
        for match in filter(None, map(METADATA_FOLDER.match, files.listing(entry))):
            folder = os.path.join(entry, match.group(0))
            found.setdefault(normalized(match.group(1)), (match.group(2), folder))
    return found


def describe(session: Session) -> None:
    found = distributions(session.path.entries)
    installed = {name: version for name, (version, _) in found.items()}
    folders = {name: folder for name, (_, folder) in found.items()}
    declared, needed = _needed_by_torch(folders)
    on_path = {n.lower() for entry in session.path.entries for n in files.listing(entry or ".")}
    importable = [name for name in needed if _module_files(name) & on_path]
    session.facts(
        "requirements",
        installed=installed,
        declared=declared,
        unlisted=[name for name in importable if name not in folders],
        damaged=[
            name
            for name in needed
            if name in folders and _lacks_files(name, folders[name], name in importable)
        ],
    )


def declared_by_owners(paths: list[str]) -> dict[str, list[str]]:
    """The requirements of the distributions that these files are from, in the same order."""
    declared = {}
    for site, top in dict.fromkeys(m.groups() for m in map(INSTALLED_FILE.match, paths) if m):
        folders = {name: folder for name, (_, folder) in distributions([site]).items()}
        # Most distributions are named like their package, which spares reading each RECORD.
        owners = [normalized(top)] if normalized(top) in folders else []
        recorded = (n for n in folders if f"\n{top}/" in (files.read(folders[n], "RECORD") or ""))
        for name in owners or itertools.islice(recorded, 1):
            declared[name] = requires(folders[name])
    return declared


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _name(requirement: str) -> str:
    return normalized(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def requires(folder: str) -> list[str]:
    """The Requires-Dist lines that are of no extra, and name no address."""
    text = "\n" + (files.read(folder, "METADATA") or "").replace("\r\n", "\n")
    return [
        line for line in REQUIRES.findall(text.partition("\n\n")[0]) if not LEFT_OUT.search(line)
    ]


def _needed_by_torch(folders: dict[str, str]) -> tuple[dict[str, list[str]], list[str]]:
    """The requirements of each, and the names of torch and all that it needs in turn."""
    declared = {}
    needed = ["torch"] if "torch" in folders else []
    for name in needed:
        lines = requires(folders[name]) if name in folders else []
        declared[name] = [line for line in lines if not _name(line).startswith(RUNTIMES)]
        needed += sorted(set(map(_name, declared[name])) - set(needed))
    return declared, needed


def _module_files(name: str) -> set[str]:
    module = "triton" if "triton" in name else name.replace("-", "_")
    return {module, module + ".py"}


def _lacks_files(name: str, folder: str, importable: bool) -> bool:
    """RECORD is long, so it is read only to confirm that something seems to be gone."""
    site = os.path.dirname(folder)
    module = min(_module_files(name))
    wanted = [module + ".py"] if not importable else []
    packages = [module, *LATE_PARTS] if name == "torch" else [module]
    wanted += [package + "/__init__.py" for package in packages]
    if files.exists(site, module + ".py"):
        return False
    absent = [path for path in wanted if not files.exists(site, path)]
    record = "\n" + (files.read(folder, "RECORD") or "") if absent else ""
    return any(f"\n{path}," in record for path in absent)
