"""An environment's files as they were before a fix, and what the fix then installed.

Each file gets a second name, a hard link, in the snapshot's folder. That takes no space, and an
installer that deletes or replaces the file leaves the second name as it was. So an undo needs
neither a network nor the package manager, and brings back even a build that is published nowhere.
"""

import json
import os
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from kernodeck._discovery import downloads
from kernodeck._fix import ownership, packages, tree
from kernodeck._fix.packages import Package
from kernodeck._model.loading import load
from kernodeck._support import files

RECORD = "record.json"
RECORD_VERSION = 2  # Version 1 lacks `asked_for` and `installed`.
RESERVE = "reserve"  # Space that an undo frees for itself, if the installer has filled the disk.
RESERVE_PER_FOLDER = 8192
UNDO_BEGUN = "undo-begun"
FROM_ENSUREPIP = ("pip", "setuptools")
CONDAS_DIARIES = ("history", "pixi", ".pixi-environment-fingerprint")  # They are in conda-meta.


@dataclass(frozen=True)
class Record:
    record_version: int = 0
    run: str = ""  # The same for all the changes of one `kernodeck fix`.
    code: str = ""
    packages: Mapping[str, Package] = field(default_factory=dict)
    manifests: tuple[str, ...] = ()
    asked_for: tuple[str, ...] = ()  # The names in the installer's commands.
    place: str = ""  # Where the environment was. The paths of the manifests hold only there.
    # Each path with its `tree.signature`. The saved file is named for its place in this order.
    entries: Mapping[str, str] = field(default_factory=dict)
    # The rest is filled in when the installer has ended. If kernodeck was killed, it never is.
    finished: bool = False
    changed: tuple[str, ...] = ()  # By anyone, while the installer ran.
    packages_after: Mapping[str, Package] = field(default_factory=dict)
    # The files of the packages that the fix installed, each with the digest that it came with.
    installed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    path: str
    before: bytes
    after: bytes | None  # None if the installer did not finish.
    now: bytes | None


class Unusable(Exception):
    """A snapshot that cannot be made or restored. The text says why."""


class Snapshot:
    def __init__(self, prefix: str, folder: str, record: Record) -> None:
        self.prefix, self.folder, self.record = prefix, folder, record

    @classmethod
    def take(cls, prefix: str, folder: str, about: Record, cancel: threading.Event) -> "Snapshot":
        """The record is written last, so a folder without one holds nothing of value."""
        refuse_linked_packages(prefix, about.packages.values())
        entries = tree.scan(prefix, ownership.files(prefix, about.packages.values()))
        manifests = tuple(filter(os.path.exists, about.manifests))
        record = replace(about, record_version=RECORD_VERSION, entries=entries, manifests=manifests)
        record = replace(record, place=os.path.realpath(prefix))
        snapshot = cls(prefix, folder, record)
        os.makedirs(os.path.join(folder, "files"))
        for path, saved in snapshot.saved_files():
            if cancel.is_set():
                raise InterruptedError
            _keep(os.path.join(prefix, path), saved)
        for manifest in manifests:
            shutil.copy2(manifest, snapshot._copy_of(manifest, "before"))
        reserve = RESERVE_PER_FOLDER * list(entries.values()).count(tree.FOLDER)
        reserve += 2 * sum(map(os.path.getsize, manifests))
        files.write_new(os.path.join(folder, RESERVE), os.urandom(reserve))
        files.write_new(os.path.join(folder, RECORD), json.dumps(asdict(record)).encode())
        return snapshot

    @classmethod
    def open(cls, prefix: str, folder: str) -> "Snapshot":
        try:
            with open(os.path.join(folder, RECORD), "rb") as file:
                record = load(Record, json.load(file))  # orjson refuses names that are not UTF-8.
        except (OSError, ValueError, RecursionError):
            record = Record()
        paths = (*record.entries, *record.changed, *record.installed)
        escapes = any(os.path.isabs(path) or os.pardir in path.split(os.sep) for path in paths)
        if record.record_version not in (1, RECORD_VERSION) or not record.entries or escapes:
            raise Unusable(
                f"The record in {folder} is damaged, or from a newer kernodeck. "
                "Delete that folder to do without its undo."
            )
        return cls(prefix, folder, record)

    def finish(self) -> None:
        """Note what the fix changed, and let go of every other file."""
        self._free_the_reserve()
        record = replace(self.observed(), finished=True)
        for manifest in record.manifests:
            shutil.copy2(manifest, self._copy_of(manifest, "after"))
        data = json.dumps(asdict(record)).encode()
        files.write_new(draft := os.path.join(self.folder, "finished.json"), data)
        os.replace(draft, os.path.join(self.folder, RECORD))
        self.record, needed = record, set(record.changed)
        for path, saved in self.saved_files():
            if path not in needed:
                with suppress(OSError):  # Windows keeps a library that is in use.
                    os.unlink(saved)

    def observed(self) -> Record:
        """The record, with all that has changed up to now."""
        record, present = self.record, packages.installed(self.prefix)
        owned = ownership.files(self.prefix, present.values())
        changed = tree.changed(record.entries, tree.scan(self.prefix, [*record.entries, *owned]))
        ours = {name: one for name, one in present.items() if not self._is_anothers(name, one)}
        record = replace(record, changed=changed, packages_after=ours)
        return replace(record, installed=self._installed_by(record))

    def _is_anothers(self, name: str, package: Package) -> bool:
        """Whether someone else added it meanwhile. pip marks what its command line named."""
        known = (*self.record.packages, *self.record.asked_for, *FROM_ENSUREPIP)
        if not self.record.asked_for or package.origin != "pip" or name in known:
            return False
        return os.path.exists(os.path.join(self.prefix, package.metadata, "REQUESTED"))

    def as_known(self) -> Record:
        """The record for an undo that comes later, when others may have been at work too."""
        record = self.record
        if record.record_version == 1:
            record = self._from_version_1()
        if not record.finished:  # The installer's files cannot be told from anyone else's.
            return replace(self.observed(), packages=record.packages, installed={})
        return record

    def _from_version_1(self) -> Record:
        """It has no digests. The packages' own lists give them, if none was written since."""
        before, after = (
            {
                name: replace(one, metadata=packages.without_links(self.prefix, one.metadata))
                for name, one in side.items()
            }
            for side in (self.record.packages, self.record.packages_after)
        )
        record = replace(self.record, packages=before, packages_after=after)
        if self.was_moved:  # In a copy, the times of the files prove nothing.
            return record
        ended = os.stat(os.path.join(self.folder, RECORD)).st_mtime_ns
        return replace(record, installed=self._installed_by(record, ended))

    def _installed_by(self, record: Record, until_ns: int | None = None) -> dict[str, str]:
        changed = set(record.changed)
        # A fix installs from indexes. A fork that came meanwhile is somebody else's work.
        forks = packages.own_builds(self.prefix)
        new = [
            package
            for name, package in record.packages_after.items()
            if ownership.listing(package) in changed
            and (name not in forks or package == record.packages.get(name))
        ]
        found = ownership.as_installed(self.prefix, new, until_ns)
        diaries = (os.path.join("conda-meta", name) for name in CONDAS_DIARIES)
        for path in changed.intersection(diaries) if until_ns is None else ():
            found[path] = tree.digest(os.path.join(self.prefix, path)) or ownership.UNKNOWN
        return found

    @property
    def was_moved(self) -> bool:
        return self.record.place != os.path.realpath(self.prefix)

    @property
    def is_half_done(self) -> bool:
        """Whether the fix, or its undo, began and did not end."""
        return not self.record.finished or os.path.exists(os.path.join(self.folder, UNDO_BEGUN))

    @property
    def size(self) -> int:
        """The bytes that only this snapshot keeps on the disk."""
        with os.scandir(os.path.join(self.folder, "files")) as saved:
            return sum(entry.stat(follow_symlinks=False).st_size for entry in saved)

    def edited_manifests(self) -> list[Manifest]:
        """Those that an undo would write."""
        found = []
        for path in self.record.manifests:
            before, after = (content(self._copy_of(path, when)) for when in ("before", "after"))
            now = content(path)
            if before is not None and before not in (now, after):
                found.append(Manifest(path, before, after, now))
        return found

    def saved_files(self) -> Iterator[tuple[str, str]]:
        for number, (path, signature) in enumerate(self.record.entries.items()):
            if signature != tree.FOLDER:
                yield path, os.path.join(self.folder, "files", str(number))

    def begin_undo(self) -> None:
        self._free_the_reserve()
        with suppress(OSError):  # On a full disk, the undo must still go ahead.
            os.mkdir(os.path.join(self.folder, UNDO_BEGUN))

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self.folder, RECORD))
        shutil.rmtree(self.folder, ignore_errors=True)

    def _free_the_reserve(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self.folder, RESERVE))

    def _copy_of(self, manifest: str, when: str) -> str:
        return os.path.join(self.folder, f"{when}-{os.path.basename(manifest)}")


def refuse_linked_packages(prefix: str, installed: Collection[Package]) -> None:
    owned = ownership.files(prefix, installed)
    homes = tree.with_parents([*owned, *map(ownership.listing, installed)])
    for path in sorted(homes.difference(owned)):
        whole = os.path.join(prefix, path)
        if os.path.islink(whole) and os.path.isdir(whole) and not tree.is_inside(whole, prefix):
            raise Unusable(
                f"{whole} is a link to {os.path.realpath(whole)}. The installer could change "
                "the packages there, where no undo would reach them."
            )


def write_manifest(path: str, data: bytes) -> None:
    """Whole or not at all, through any link, and with the permissions that it had."""
    path = os.path.realpath(path)
    mode = os.stat(path).st_mode if os.path.exists(path) else 0o644
    files.replace_file(path, data)
    os.chmod(path, mode)


def content(path: str) -> bytes | None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return None


def _keep(path: str, saved: str) -> None:
    # Installers write to these in place, which would change a hard link too.
    in_conda_meta = os.path.basename(os.path.dirname(path)) == "conda-meta"
    # A new link changes a file's ctime, by which an environment would seem to have been unpacked.
    is_a_record = path.replace(os.sep, "/").endswith(tuple(name for name, _ in downloads.RECORDS))
    if not (in_conda_meta or is_a_record or path.endswith(".pth") or os.path.islink(path)):
        with suppress(OSError):  # Some file systems have no hard links.
            os.link(path, saved)
            return
    shutil.copy2(path, saved, follow_symlinks=False)
