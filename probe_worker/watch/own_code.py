"""Tells the program's own files from those of Python and of installed packages."""

from __future__ import annotations

import functools
import os
import sys

from probe_worker.watch.other_thread import outward_from

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(maxsize=4096)
def is_own(path: str) -> bool:
    if path.startswith("<"):
        return path in ("<string>", "<stdin>")
    return not ("-packages" + os.sep in path or path.startswith(STANDARD_LIBRARY) or in_torch(path))


def in_torch(path: str, part: str = "") -> bool:
    folder = os.path.dirname(getattr(sys.modules.get("torch"), "__file__", None) or "")
    return bool(folder) and path.startswith(os.path.join(folder, part))


def calling_line() -> tuple[str, int]:
    """The program's innermost line in this thread. For an installed program it is its script's."""
    frames = outward_from(sys._getframe(1))
    own: FrameType | None = next((one for one in frames if is_own(one.f_code.co_filename)), None)
    return (own.f_code.co_filename, own.f_lineno) if own else ("", 0)
