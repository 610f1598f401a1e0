"""The packages of an environment, with their versions and origins, read from its files."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kernodeck._fix import tree
from kernodeck._packages.pins import name_of
from kernodeck._packages.tool_commands import INDEX
from probe_worker import files

METADATA = ("lib*/*/site-packages/*.*-info", "Lib/site-packages/*.*-info", "conda-meta/*.json")
EGG_LINKS = ("lib*/*/site-packages/*.egg-link", "Lib/site-packages/*.egg-link")


@dataclass(frozen=True)
class Package:
    version: str = ""
    origin: str = ""  # The address that it came from or, where none is recorded, its installer.
    metadata: str = ""  # The path that describes it, from the environment's folder.

    @property
    def by_conda(self) -> bool:
        """Whether this is conda's record of a package, and not Python's."""
        return self.metadata.startswith("conda-meta")


@dataclass(frozen=True)
class Difference:
    name: str
    before: str | None
    after: str | None


def installed(prefix: str) -> dict[str, Package]:
    """conda's record of a package is listed next to Python's, as `NAME (conda)`."""
    found: dict[str, Package] = {}
    for pattern in METADATA:
        for relative in sorted(glob.glob(pattern, root_dir=prefix)):
            path = os.path.join(prefix, relative)
            if conda := re.fullmatch(r"(.+)-([^-]+-[^-]+)\.json", os.path.basename(path)):
                name, version, origin = f"{conda[1]} (conda)", conda[2], _address(path)
            elif python := re.match(r"(\w[\w.]*)-([^-]+?)(-|\.\w+-info$)", os.path.basename(path)):
                name, version = python[1].lower().replace("_", "-"), python[2]
                origin = _address(path, "direct_url.json") or files.read(path, "INSTALLER")
            else:
                continue
            found.setdefault(name, Package(version, origin or "", without_links(prefix, relative)))
    return found


def without_links(prefix: str, metadata: str) -> str:
    """conda's lib/python3.1 is a link to lib/python3.11, and a snapshot lists only the latter."""
    site, name = os.path.split(os.path.normpath(metadata))
    if tree.is_inside(whole := os.path.join(prefix, site), prefix):
        site = os.path.relpath(os.path.realpath(whole), os.path.realpath(prefix))
    return os.path.join(site, name)


def own_builds(prefix: str) -> dict[str, str]:
    """The packages that no index would give back, each with what it is, in words."""
    found = {}
    for name, package in installed(prefix).items():
        # conda's packages name the folder that their recipe built them in.
        if package.by_conda or files.read(prefix, package.metadata, "INSTALLER") == "conda":
            continue
        source = files.read(prefix, package.metadata, "direct_url.json") or ""
        if re.search(r'"editable": *true', source):
            found[name] = f"an editable checkout, at {package.origin}"
        elif '"vcs_info"' in source:
            found[name] = f"a fork or a build from version control, from {package.origin}"
        elif source and not package.origin.startswith(INDEX):
            found[name] = f"a fork or a build of its own, from {package.origin}"
        elif re.search(r"a0\+git[0-9a-f]+$", package.version):  # As PyTorch's setup.py numbers it.
            found[name] = "a fork or a build from source"
    for pattern in EGG_LINKS:  # `setup.py develop` leaves the metadata in the checkout.
        for link in glob.glob(pattern, root_dir=prefix):
            folder = (files.read(prefix, link) or "").partition("\n")[0].strip()
            name = name_of(os.path.basename(link).removesuffix(".egg-link"))
            found[name] = f"an editable checkout, at {folder}"
    return found


def differences(before: Mapping[str, Package], after: Mapping[str, Package]) -> list[Difference]:
    old, new = ({name: one.version for name, one in side.items()} for side in (before, after))
    return version_differences(old, new)


def version_differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[Difference]:
    pairs = (Difference(n, before.get(n), after.get(n)) for n in sorted({*before, *after}))
    return [pair for pair in pairs if pair.before != pair.after]


def _address(*path: str) -> str | None:
    """The `url` of a JSON file, less any password."""
    found = re.search(r'"url": *"([^"]+)"', files.read(*path) or "")
    return re.sub(r"//[^/]*@", "//", found[1]) if found else None
