"""Reads the parts of a requirement, such as `torch==2.14.1+cu126`."""

import re
from collections.abc import Iterable


def name_of(requirement: str) -> str:
    """`typing-extensions` for `typing_extensions>=4.10`."""
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def tag_of(pins: Iterable[str]) -> str | None:
    """A pin such as 0.29.1+cu126 is on PyTorch's index only."""
    tags = (re.search(r"\+(cpu|xpu|cu\d+|rocm[\d.]+)$", pin) for pin in pins)
    return next((found[1] for found in tags if found), None)
