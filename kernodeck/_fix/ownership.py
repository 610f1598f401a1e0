"""Which files a package installed, and with what content, by its installer's own list."""

import base64
import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from kernodeck._fix import tree
from kernodeck._fix.packages import Package

UNKNOWN = ""  # In place of a digest. It matches no file.


def listing(package: Package) -> str:
    """The file that lists the package's files. An installer writes it anew each time."""
    return package.metadata if package.by_conda else os.path.join(package.metadata, "RECORD")


def files(prefix: str, packages: Iterable[Package]) -> dict[str, str]:
    """Each path with its SHA-256, where the list gives one."""
    found = {}
    # conda comes last: it rewrites some files of a wheel, and only its own list says so.
    for package in sorted(packages, key=lambda package: package.by_conda):
        read = _of_conda if package.by_conda else _of_a_wheel
        with suppress(OSError, ValueError, csv.Error, LookupError, TypeError, AttributeError):
            for path, digest in read(prefix, package):  # A list that is damaged vouches for less.
                path = os.path.normpath(path)
                if not (os.path.isabs(path) or path.startswith(os.pardir)):
                    found[path] = digest
    return found


def as_installed(
    prefix: str, packages: Iterable[Package], until_ns: int | None = None
) -> dict[str, str]:
    """`files`, with the present digest of each that has none, such as the list itself.

    With `until_ns`, what was written after that moment is not taken for the installer's.
    """

    def is_early(path: str) -> bool:
        with suppress(OSError):
            return until_ns is None or os.lstat(os.path.join(prefix, path)).st_ctime_ns <= until_ns
        return False

    found = files(prefix, (package for package in packages if is_early(listing(package))))
    for path, digest in found.items():
        whole = os.path.join(prefix, path)
        if (not digest or os.path.islink(whole)) and not tree.is_bytecode(path) and is_early(path):
            found[path] = tree.digest(whole) or UNKNOWN
    return found


def conda_record(prefix: str, package: Package) -> dict[str, Any]:
    with suppress(OSError, ValueError), open(os.path.join(prefix, package.metadata), "rb") as file:
        record = json.load(file)
        return record if isinstance(record, dict) else {}
    return {}


def _of_a_wheel(prefix: str, package: Package) -> Iterator[tuple[str, str]]:
    site, path = os.path.dirname(package.metadata), os.path.join(prefix, listing(package))
    with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
        for name, digest, *_ in filter(None, csv.reader(file)):
            kind, _, value = digest.partition("=")
            known = base64.urlsafe_b64decode(f"{value}==").hex() if kind == "sha256" else UNKNOWN
            yield os.path.join(site, name), known


def _of_conda(prefix: str, package: Package) -> Iterator[tuple[str, str]]:
    record = conda_record(prefix, package)
    yield package.metadata, UNKNOWN
    for path in record.get("files", ()):
        yield path, UNKNOWN
    for entry in record.get("paths_data", {}).get("paths", ()):
        yield entry["_path"], entry.get("sha256_in_prefix") or entry.get("sha256") or UNKNOWN
