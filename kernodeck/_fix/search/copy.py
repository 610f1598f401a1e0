"""The throwaway copy of an environment, in which every trial runs.

Code and large files are hard links, so it takes a second to make and hardly any space. Installers
replace files and never write into them. What a program may write into is really copied, or is
unlinked at that moment by `probe_worker.copy_on_write`.
"""

import glob
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernodeck._fix import tree
from kernodeck._fix.search.errors import Impossible, Interrupted, Obstacle
from kernodeck._gpu.tables import numbers
from kernodeck._model.facts import Python
from kernodeck._packages.shell import real_path
from probe_worker import copy_on_write

AT_THE_TOP = ("pyvenv.cfg", "pip.conf", "pip.ini", "python*.*", "*.dll", "*.pyd", "DLLs/*")
SITES = ("lib*/*/site-packages", "Lib/site-packages")
PROGRAM_FOLDERS = ("bin", "Scripts")
CODE = re.compile(r"\.(pyc?|pyd|so[.\d]*|dll|dylib|a|h|hpp|cuh|js)$")
LARGE, MAX_LINKS = 1 << 20, 40
GUARD = "_kernodeck_copy_on_write"


class Copy:
    def __init__(self, python: Python, folder: str, cancel: threading.Event) -> None:
        self.prefix, self._cancel = folder, cancel
        self._original = real_path(python.prefix or "")
        self._may_link = numbers(python.version) >= (3, 8)  # The guard is an audit hook.
        on_top = (path for one in AT_THE_TOP for path in glob.glob(one, root_dir=self._original))
        self._wanted = tree.scan(self._original, map(os.path.normpath, on_top))
        self._made: dict[str, str | None] = {}  # The signature that each file had when it was made.
        self.python = self._twin_of_python(real_path(python.executable or ""))

    def _twin_of_python(self, path: str) -> str:
        """It may have been started through a link that lies elsewhere, such as ~/bin/python."""
        for _ in range(MAX_LINKS):
            if (twin := self.twin_of(path)) != path:
                return twin
            if os.path.islink(path):
                path = os.path.join(os.path.dirname(path), os.readlink(path))
        raise Obstacle("Its Python lies outside its environment, so a copy would not be used.")

    def twin_of(self, path: str) -> str:
        """The same place in the copy, if this path is in the environment. Else the path itself."""
        folder, name = os.path.split(os.path.abspath(path))
        whole = os.path.join(os.path.realpath(folder), name)
        home = os.path.realpath(self._original)
        relative = whole.removeprefix(os.path.join(home, ""))
        if whole == home:
            return self.prefix
        return os.path.join(self.prefix, relative) if relative in self._wanted else path

    def renew(self) -> None:
        """Make it like the environment. New bytecode stays, which spares the next trial's time."""
        os.makedirs(self.prefix, exist_ok=True)
        present = tree.scan(self.prefix, self._wanted)
        for path, signature in present.items():
            if signature != self._made.get(path) and not tree.is_bytecode(path):
                whole = os.path.join(self.prefix, path)
                if signature == tree.FOLDER:
                    shutil.rmtree(whole, ignore_errors=True)
                else:
                    with suppress(FileNotFoundError):  # It went with its folder.
                        os.unlink(whole)
        for path, signature in self._wanted.items():
            if self._cancel.is_set():
                raise Interrupted
            whole = os.path.join(self.prefix, path)
            if signature == tree.FOLDER:
                os.makedirs(whole, exist_ok=True)
                self._made[path] = tree.FOLDER
            elif path not in present or present[path] != self._made.get(path):
                with suppress(FileNotFoundError):  # Bytecode may be gone from the original.
                    self._make(path, whole)
                self._made[path] = tree.signature(whole)
        if self._may_link:
            self._add_the_guard()

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """For an installer, take away each link to a folder outside, which it would write through."""
        links = (path for path, one in self._wanted.items() if one.startswith("link to "))
        twins = (os.path.join(self.prefix, path) for path in links)
        exits = {
            twin: os.readlink(twin)
            for twin in twins
            if os.path.isdir(twin) and not tree.is_inside(twin, self.prefix)
        }
        for twin in exits:
            os.unlink(twin)
        yield
        for twin, target in exits.items():
            if os.path.lexists(twin):
                raise Impossible(f"it would write into {target}, through a link")
            os.symlink(target, twin)

    def _make(self, path: str, twin: str) -> None:
        source = os.path.join(self._original, path)
        if os.path.lexists(twin):
            os.unlink(twin)
        if os.path.islink(source):
            target = os.path.join(os.path.dirname(source), os.readlink(source))
            os.symlink(self.twin_of(os.path.normpath(target)), twin)
            return
        is_script = os.path.dirname(path) in PROGRAM_FOLDERS
        is_code = CODE.search(path) and not is_script
        if self._may_link and (is_code or os.path.getsize(source) > LARGE):
            with suppress(OSError):  # Some file systems have no hard links.
                os.link(source, twin)
                return
        shutil.copy2(source, twin)
        if is_script or path.endswith(".pth"):
            self._point_at_the_copy(Path(twin))

    def _point_at_the_copy(self, script: Path) -> None:
        text = script.read_bytes()
        places = rb"(?=[\\/](?:bin|Scripts|lib|Lib)\b)"
        original = re.compile(re.escape(os.fsencode(self._original)) + places)
        if b"\0" not in text and original.search(text):
            script.chmod(script.stat().st_mode | 0o200)
            script.write_bytes(original.sub(lambda _: os.fsencode(self.prefix), text))

    def _add_the_guard(self) -> None:
        for site in (site for pattern in SITES for site in Path(self.prefix).glob(pattern)):
            shutil.copyfile(copy_on_write.__file__, site / f"{GUARD}.py")
            # Python reads these files in the order of their names.
            (site / f"0{GUARD}.pth").write_text(f"import {GUARD}; {GUARD}.install()\n")
