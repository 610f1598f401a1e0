"""The files of a job: which ones a folder holds, and the text of each, compressed or not."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from xopen import xopen

from kernodeck._support import decoding
from kernodeck._support.errors import UsageError

MAX_FILES = 20_000
# Besides the usual endings: PBS's job.o123, a rotated train.log.2, and torchrun's bare stderr.
_LOG_NAME = re.compile(
    r"(?i)(?:\.(?:log|out|err|txt|stdout|stderr|output|error|ipynb|[oe]\d+)(?:[.-][\w-]*\d)?"
    r"|(?:^|[._-])(?:log|stdout|stderr|syslog|dmesg|messages)(?:[._-]?\d+)*)(?:\.(?:gz|bz2|xz|zst))?$"
)
DUMP_NAME = re.compile(r"(?i)(?:rank|trace)[-_]?(\d{1,6})(?:\.json)?(?:\.(?:gz|bz2|xz|zst))?$")
_NOT_OF_THE_JOB = ("site-packages", "node_modules", "__pycache__")
_RANK_IN_NAME = re.compile(r"(?i)(?<![a-z])(?<!local.)(?<!node.)(?<!lora.)rank[-_=]?(\d{1,6})\b")


def logs_in(folder: str) -> list[str]:
    """The files that are named like logs. Source code holds the words of errors too."""
    found: list[str] = []
    for place, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_OF_THE_JOB]
        paths = filter(os.path.isfile, (os.path.join(place, name) for name in names))
        found += filter(_is_of_the_job, paths)
        if len(found) > MAX_FILES:
            raise UsageError(f"{folder!r} holds over {MAX_FILES} logs. Name one job's folder")
    return sorted(found, key=_naturally)


def _is_of_the_job(path: str) -> bool:
    """A rank's metrics and predictions are named like its flight recorder's dump."""
    if DUMP_NAME.search(path):
        with suppress(UsageError):
            if is_a_dump(next(text_of(path), "")):
                return True
    return bool(_LOG_NAME.search(os.path.basename(path)))


def may_be_a_report(start: str) -> bool:
    """Whether a file that starts so may be one that kernodeck saved."""
    return start.lstrip().startswith("{") and '"schema_version"' in start


def is_a_dump(start: str) -> bool:
    """Whether a file that starts so is a JSON dump of torch's flight recorder."""
    keys = ('"collective_seq_id"', '"pg_config"', '"pg_status"')
    return bool(re.match(r'\s*\{\s*"', start)) and any(key in start for key in keys)


def _refuse(error: OSError) -> None:
    raise UsageError(f"{error.filename!r} cannot be read: {error.strerror}")


def _naturally(path: str) -> list[str]:
    """So that rank 2 comes before rank 10."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def rank_in_name(path: str) -> int | None:
    found = _RANK_IN_NAME.search(os.path.basename(path).replace("_", "-"))
    return int(found[1]) if found else None


def text_of(source: str | BinaryIO) -> Iterator[str]:
    """The chunks of a file or a stream. Raises UsageError, which does not name the file."""
    try:
        with xopen(source, "rb", threads=0) as file:
            yield from decoding.text_chunks(file)
    except UsageError:
        raise
    except Exception as error:  # Each decompressor has its own type of error.
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise UsageError(f"the input cannot be read: {reason}") from None
