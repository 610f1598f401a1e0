"""Looks up what a card's datasheet promises, in `_knowledge/datasheets.toml`."""

import re
from typing import NamedTuple

from kernodeck import _knowledge

MEMORY_FLOOR = 0.5  # The share of `memory_gb_s` under which a burn warns.


class Datasheet(NamedTuple):
    tflops: float
    memory_gb_s: float
    floor: float  # The share of `tflops` under which a burn warns.


def datasheet(name: str | None) -> Datasheet | None:
    """Only a whole name matches: an L4 is no L40, and a laptop's or a MIG slice's name is longer."""
    data = _knowledge.read("datasheets.toml")
    card = data["cards"].get(re.sub(r"^((NVIDIA|Tesla|GeForce|AMD|Instinct) )+", "", name or ""))
    if card is None:
        return None
    return Datasheet(card["tflops"], card["memory_gb_s"], data["floors"][card["class"]])
