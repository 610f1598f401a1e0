"""Reads the parts of a requirement, such as `torch==2.14.1+cu126`."""

import re
from collections.abc import Callable, Iterable

from packaging.utils import canonicalize_name

normalized: Callable[[str], str] = canonicalize_name  # Typed so, its results mix with other names.


def name_of(requirement: str) -> str:
    """`typing-extensions` for `typing_extensions>=4.10`."""
    return normalized(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def tag_of(pins: Iterable[str]) -> str | None:
    """A pin such as 0.29.1+cu126 is on PyTorch's index only."""
    tags = (re.search(r"\+(cpu|xpu|cu\d+|rocm[\d.]+)$", pin) for pin in pins)
    return next((found[1] for found in tags if found), None)


def without_tags(pin: str) -> str:
    """`torch==2.14.1` for `torch==2.14.1+anything`. A private build's tag is private too."""
    return re.sub(r"\+[\w.]*", "", pin)
