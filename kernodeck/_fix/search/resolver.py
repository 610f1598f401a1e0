"""uv, as the resolver and as the installer of trials."""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import uv
from packaging.version import Version

from kernodeck._fix import installer
from kernodeck._fix.search import indexes
from kernodeck._fix.search.copy import Copy
from kernodeck._fix.search.errors import Impossible, Obstacle
from kernodeck._fix.search.inventory import Inventory
from kernodeck._fix.search.process import Ended, capture
from kernodeck._model.evidence import Evidence
from kernodeck._packages.packages import normalized
from kernodeck._packages.shell import real_path

RESOLVE_S = 180
# After one of these, no other candidate would fare better.
OBSTACLE = re.compile(r"error sending request|No space left|Disk quota|status server error")
NO_WHEEL = re.compile(r"([\w.-]+)(?:[=<>!][^ ]*)? (?:has|have) no usable wheels")
QUIET = ("--color=never", "--no-progress", "--no-python-downloads")


class Resolver:
    def __init__(
        self, evidence: Evidence, start: Inventory, copy: Copy, cancel: threading.Event
    ) -> None:
        self._start, self._copy, self._cancel = start, copy, cancel
        self._from_source: set[str] = set()  # Quick to build, and published without a wheel.
        self._env, self._options = indexes.for_uv(evidence, cancel)
        project = evidence.environment.project
        self._folder = real_path(project) if project else None  # uv reads its settings there.
        self._dates: dict[str, date | None] = {}
        self._newest: dict[tuple[str, ...], str | None] = {}

    def solve(self, requirements: Iterable[str], left_out: Iterable[str]) -> dict[str, str]:
        """The versions that the copy would have to get. What is installed stays where it can."""
        files = ["-r", self._file("wanted", requirements)]
        files += ["--excludes", self._file("left-out", left_out)]
        pins = self._solution(*files)
        if any(Version(version).is_prerelease for version in pins.values()):
            with suppress(Impossible):  # uv would rather take one of those than a source.
                return self._solution(*files, "--prerelease=explicit")
        return pins

    def _solution(self, *words: str) -> dict[str, str]:
        said = self._checked(self._fetching("install", "--dry-run", *words)).errors
        return {normalized(n): v for n, v in re.findall(r"^ \+ ([\w.-]+)==(\S+)", said, re.M)}

    def install(self, *words: str) -> None:
        self._checked(self._fetching("install", *words, timeout_s=installer.TIMEOUT_S))

    def uninstall(self, names: Sequence[str]) -> None:
        if names:
            options = [option for option in self._options if option == "--no-config"]
            self._checked(self._uv("uninstall", *names, options=options))

    def newest(self, requirement: str, *options: str) -> str | None:
        key = (requirement, *options)
        if key not in self._newest:
            found = re.search(r"^[\w.-]+==(\S+)", self._compile(requirement, *options), re.M)
            self._newest[key] = found[1] if found else None
        return self._newest[key]

    def has(self, name: str, version: str) -> bool:
        path = self._file("installed", [f"{name}=={version}"])
        ended = self._uv("compile", path, "--no-deps", "--no-build")
        return ended.status == 0 or bool(NO_WHEEL.search(_reason(ended.errors)))

    def as_of(self, requirement: str, day: date) -> str | None:
        """The newest release by that day or, if none has a wheel for this Python, the oldest."""
        found = self.newest(requirement, f"--exclude-newer={day}")
        return found or self.newest(requirement, "--resolution=lowest")

    def tree_as_of(self, pin: str, day: date, left_out: Iterable[str]) -> dict[str, str]:
        """All that this release would have brought on that day. Empty if that lacks wheels."""
        files = [self._file("user", [pin]), "--excludes", self._file("left-out", left_out)]
        said = self._fetching("compile", *files, "--no-header", f"--exclude-newer={day}").output
        return {normalized(n): v for n, v in re.findall(r"^([\w.-]+)==(\S+)", said, re.M)}

    def date_of(self, name: str, version: str) -> date | None:
        """None if the index has no dates."""
        pin = f"{name}=={version}"
        if pin not in self._dates:
            dated = f"--exclude-newer={date.today() + timedelta(2)}"  # It skips undated files.
            lock = self._compile(pin, "--format=pylock.toml", dated)
            days = re.findall(r"upload-time = (\d{4}-\d\d-\d\d)", lock)
            self._dates[pin] = date.fromisoformat(min(days)) if days else None
        return self._dates[pin]

    def releases_before(self, name: str, version: str, bounds: str) -> Iterator[str]:
        """The last release of each series, such as 1.26.4 and 1.25.2, from the newest down."""
        found = self.newest(f"{name}<{Version(version).public},{bounds}".rstrip(","))
        while found:
            yield found
            release = Version(found).release
            series = ".".join(map(str, release[:2] if any(release[:2]) else release))
            found = self.newest(f"{name}<{series},{bounds}".rstrip(","))

    def _compile(self, requirement: str, *options: str) -> str:
        path = self._file(f"one-{threading.get_ident()}", [requirement])
        return self._fetching("compile", path, "--no-deps", "--no-header", *options).output

    def _fetching(self, verb: str, *words: str, timeout_s: float = RESOLVE_S) -> Ended:
        """With wheels only, but for a package that has none and is quick to build."""
        from_source = set(self._from_source)
        while True:
            sources = [f"--no-binary={name}" for name in sorted(from_source)]
            ended = self._uv(verb, "--only-binary=:all:", *sources, *words, timeout_s=timeout_s)
            if ended.status == 0:
                self._from_source = self._from_source | from_source
                return ended
            lacking = set(map(normalized, NO_WHEEL.findall(_reason(ended.errors))))
            further = set(filter(self._start.is_quick_to_build, lacking)) - from_source
            if not further:
                return ended
            from_source |= further

    def _file(self, name: str, lines: Iterable[str]) -> str:
        path = Path(self._copy.prefix, f"{name}.txt")
        path.write_text("\n".join(lines), encoding="utf-8")
        return path.as_uri() if " " in str(path) else str(path)  # uv splits some paths at spaces.

    def _uv(
        self, verb: str, *words: str, timeout_s: float = RESOLVE_S, options: list[str] | None = None
    ) -> Ended:
        argv = [_program(), "pip", verb, "--python", self._copy.python, *QUIET]
        argv += [*(self._options if options is None else options), *words]
        ended = capture(argv, self._env, timeout_s, self._cancel, self._folder)
        if ended.status != 0 and OBSTACLE.search(ended.errors):
            raise Obstacle(f"uv said: {_reason(ended.errors)}")
        return ended

    def _checked(self, ended: Ended) -> Ended:
        if ended.status is None:
            raise Impossible("uv took too long")
        if ended.status:
            raise Impossible(_reason(ended.errors))
        return ended


def _program() -> str:
    return os.fsdecode(uv.find_uv_bin())


def can_run(prefix: str, cancel: threading.Event) -> bool:
    try:
        prefix.encode()  # uv takes no path that is not UTF-8.
        return capture([_program(), "--version"], os.environ, RESOLVE_S, cancel).status == 0
    except (OSError, UnicodeError):
        return False


def _reason(errors: str) -> str:
    """uv's error on one line, without its hints and any password."""
    text = " ".join(re.split(r"(?m)^error: ", errors, maxsplit=1)[-1].split())
    text = text.partition(" hint: ")[0].replace(" cause: ", " ")
    text = text.removeprefix("No solution found when resolving dependencies ")
    # What uv takes for the user's requirements are the search's.
    text = text.replace("you require", "the trial needs").replace("your req", "the trial's req")
    return re.sub(r"//[^/\s]*@", "//", text)
