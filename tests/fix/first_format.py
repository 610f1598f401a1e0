"""Makes an undo folder with a record of version 1, as the first `kernodeck fix` made it."""

import json
import os
import shutil
from contextlib import contextmanager

from fixtures.package_index import SITE


@contextmanager
def recorded(prefix, finished=True):
    """Install inside this block. Without `finished`, it is as if kernodeck had been killed."""
    folder, entries = prefix / ".kernodeck-undo/1", _entries(prefix)
    (folder / "files").mkdir(parents=True)
    saved = {path: folder / "files" / str(number) for number, path in enumerate(entries)}
    for path in (path for path in entries if entries[path] != "folder"):
        if path.endswith(".pth") or (prefix / path).is_symlink():
            shutil.copy2(prefix / path, saved[path], follow_symlinks=False)
        else:
            os.link(prefix / path, saved[path])
    record = {
        "record_version": 1,
        "run": "0123456789abcdef",
        "code": "package_conflict",
        "packages": _packages(prefix),
        "manifests": [],
        "place": str(prefix.resolve()),
        "entries": entries,
        "finished": False,
        "changed": [],
        "packages_after": {},
    }
    yield
    if finished:
        now = _entries(prefix)
        changed = [path for path in {**entries, **now} if entries.get(path) != now.get(path)]
        record |= {"finished": True, "changed": changed, "packages_after": _packages(prefix)}
        for path in entries.keys() - changed:
            saved[path].unlink(missing_ok=True)
    (folder / "record.json").write_text(json.dumps(record))


def _entries(prefix):
    found = {}
    for path in prefix.rglob("*"):
        name, status = str(path.relative_to(prefix)), path.lstat()
        if name.split("/")[0] not in ("bin", "lib", "lib64", "include", "share"):
            continue
        if path.is_symlink():
            found[name] = f"link to {os.readlink(path)} 0"
        elif path.is_dir():
            found[name] = "folder"
        else:
            found[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"
    return found


def _packages(prefix):
    found = {}
    for path in (prefix / SITE).glob("*.dist-info"):
        name, version = path.stem.split("-")
        origin = (path / "INSTALLER").read_text().strip() if (path / "INSTALLER").exists() else ""
        about = {"version": version, "origin": origin, "metadata": f"{SITE}/{path.name}"}
        found[name.replace("_", "-")] = about
    return found
