"""Puts a snapshot's files back, and then compares the environment with the snapshot.

A file is deleted only if it is bytecode, or its content is what the installer put there or what
takes its place. Anything else that must go is moved aside. Each step is a rename or a deletion
that is safe by itself, so an undo that was cut off can be run again.
"""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from kernodeck._fix import ownership, packages, tree
from kernodeck._fix.snapshot import Record, Snapshot, write_manifest

ASIDE = "displaced-"  # How the name of a folder of files that were moved aside begins.
# Where a half-installed package, which no list names yet, could hide a program or a library.
LOADED_FROM = ("bin", "scripts", "lib", "lib64", "library", "conda-meta")


@dataclass(frozen=True)
class Restoration:
    folder: str  # Where the files of `moved_aside` now are.
    moved_aside: tuple[str, ...]
    differing: tuple[str, ...]  # Every path that is not as in the snapshot.
    lost: tuple[str, ...]  # Those of them that the fix changed, and that have no saved copy.


class Restorer:
    def __init__(self, snapshot: Snapshot, record: Record, staying: Collection[str] = ()) -> None:
        """`record` says what the fix changed. `staying` names the packages to leave alone."""
        self._snapshot, self._record, self._prefix = snapshot, record, snapshot.prefix
        self._before, self._changed = record.entries, set(record.changed)
        history, number = os.path.split(snapshot.folder)
        run = "".join(filter(str.isalnum, record.run))
        self._aside = os.path.join(history, f"{ASIDE}{run}-{number}")

        present = packages.installed(self._prefix)
        self._staying = ownership.files(self._prefix, (present[n] for n in staying if n in present))
        self._staying_folders = tree.with_parents(self._staying)
        # A package that was installed again since may have files that the fix did not bring.
        leaving = (p for p in present.values() if ownership.listing(p) in self._changed)
        listed = dict.fromkeys(ownership.files(self._prefix, leaving), ownership.UNKNOWN)
        self._installed = {**listed, **record.installed}
        self._installed_folders = tree.with_parents(self._installed)
        self._real_folders: set[str] = set()

    def run(self) -> Restoration:
        self._snapshot.begin_undo()
        now = self._scan()
        # Removing comes first, which makes room on a full disk.
        for path in sorted(now.keys() - self._before.keys(), reverse=True):
            if not self._leaves(path):
                continue
            if now[path] == tree.FOLDER:
                with suppress(OSError):  # It stays if something in it does.
                    os.rmdir(self._whole(path))
            else:
                self._clear(path)
        saved_as, returned = dict(self._snapshot.saved_files()), set()
        for path in sorted(self._changed.intersection(self._before)):
            if self._before[path] == tree.FOLDER:
                self._make_folder(path)
            elif os.path.lexists(saved_as[path]) and self._put_back(path, saved_as[path]):
                returned.add(path)
        for manifest in self._snapshot.edited_manifests():
            if manifest.now is not None:  # The user may have edited it while the installer did.
                shutil.copy2(manifest.path, self._place_aside(os.path.basename(manifest.path)))
            write_manifest(manifest.path, manifest.before)
        return self._compare(returned)

    def _leaves(self, path: str) -> bool:
        """Whether something that was not there before the fix has to go."""
        if path in self._staying_folders:
            return False
        if path in self._installed_folders:
            return True
        if path in self._changed and tree.is_bytecode(path):
            return True
        if not tree.is_in_site_packages(path):
            top = path.partition(os.sep)[0].lower()
            return not self._record.finished and top in LOADED_FROM
        if os.path.dirname(path) in self._staying_folders and path not in self._changed:
            return False
        # A folder that the fix made would still be imported, or be taken for a package.
        around = filter(tree.is_in_site_packages, (path, *tree.parents(path)))
        return any(one in self._changed and one not in self._before for one in around)

    def _put_back(self, path: str, saved: str) -> bool:
        self._make_folder(os.path.dirname(path))
        target = self._whole(path)
        present = tree.signature(target)
        if present == tree.signature(saved):
            return False  # It is one file under two names, so a write in place changed both.
        if present and path in self._staying:
            os.replace(saved, self._place_aside(path))
            return False
        if present:
            self._clear(path, saved)
        os.replace(saved, target)
        return True

    def _make_folder(self, path: str) -> None:
        """A link in its place must go, or files would be put back outside the environment."""
        if not path or path in self._real_folders:
            return
        self._make_folder(os.path.dirname(path))
        target = self._whole(path)
        if os.path.islink(target) or os.path.isfile(target):
            self._clear(path)
        os.makedirs(target, exist_ok=True)
        self._real_folders.add(path)

    def _clear(self, path: str, successor: str | None = None) -> None:
        target = self._whole(path)
        if tree.is_bytecode(path) and os.path.isfile(target):
            os.unlink(target)
            return
        digest = tree.digest(target)
        if digest and (
            digest == self._installed.get(path) or (successor and digest == tree.digest(successor))
        ):
            os.unlink(target)
        else:
            os.replace(target, self._place_aside(path))

    def _place_aside(self, path: str) -> str:
        """A free name for it. An undo that was cut off may have taken the first."""
        place = self._aside
        *folders, name = path.split(os.sep)
        for folder in folders:
            place = os.path.join(place, folder)
            while os.path.islink(place) or os.path.isfile(place):
                place += "~"
        os.makedirs(place, exist_ok=True)
        place = os.path.join(place, name)
        while os.path.lexists(place):
            place += "~"
        return place

    def _compare(self, returned: set[str]) -> Restoration:
        before, now = self._before, self._scan()
        differing = [
            path
            for path in tree.changed(before, now)
            if not (tree.is_bytecode(path) or tree.is_alike(before.get(path), now.get(path)))
        ]
        lost = [
            path
            for path in self._changed.intersection(before, differing) - returned
            if path not in self._staying
            and (path not in now or tree.digest(self._whole(path)) == self._installed.get(path, ""))
        ]
        differing += (manifest.path for manifest in self._snapshot.edited_manifests())
        moved = [
            os.path.relpath(os.path.join(folder, name), self._aside)
            for folder, folders, names in os.walk(self._aside)
            for name in (*names, *(f for f in folders if os.path.islink(os.path.join(folder, f))))
        ]
        return Restoration(self._aside, *(tuple(sorted(one)) for one in (moved, differing, lost)))

    def _scan(self) -> dict[str, str]:
        return tree.scan(self._prefix, [*self._before, *self._installed])

    def _whole(self, path: str) -> str:
        return os.path.join(self._prefix, path)
