"""Reading small files that may be absent or unreadable."""

from __future__ import annotations

import os
import sys

LIBCUDA = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
MAX_BYTES = 4 << 20


def read(*parts: str) -> str | None:
    """A regular file's text, as people save it. None if it cannot be read."""
    path = os.path.join(*parts)
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES)
    except OSError:
        return None
    return decoded(data)


def decoded(data: bytes) -> str:
    wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    return data.decode("utf-16" if wide else "utf-8", "replace").lstrip("\ufeff").strip()


def listing(*parts: str) -> list[str]:
    try:
        return sorted(os.listdir(os.path.join(*parts)))
    except OSError:
        return []


def exists(*parts: str) -> bool:
    return os.path.exists(os.path.join(*parts))


def mapped_libraries() -> list[str]:
    """The native libraries that this process has really loaded. Linux only."""
    lines = (read("/proc/self/maps") or "").splitlines()
    return list(dict.fromkeys(line[line.index("/") :] for line in lines if ".so" in line))
