"""Looks up a model's datasheet and its traits, in `_knowledge/datasheets.toml`."""

import re
from typing import Literal, NamedTuple

from kernodeck import _knowledge

MEMORY_FLOOR = 0.5  # The share of `memory_gb_s` under which a burn warns.
Trait = Literal[
    "often_on_eight_lanes", "in_a_laptop", "integrated", "always_linked", "fully_linked"
]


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


def has_trait(name: str | None, trait: Trait) -> bool:
    return re.search(_knowledge.read("datasheets.toml")["traits"][trait], name or "") is not None
