"""What the rules and the experiments both need to know of environment variables."""

import re
from collections.abc import Sequence

from kernodeck._model.evidence import Evidence

# These choose the GPUs or describe the machine. Unset, they would change what is being checked.
NOT_TO_UNSET = re.compile(
    r"VISIBLE_DEVICES|AFFINITY_MASK|DEVICE_SELECTOR|^NVIDIA_(?!TF32)|_VERSION$"
)


def separator(evidence: Evidence) -> str:
    return ";" if evidence.python.system == "Windows" else ":"


def remaining(evidence: Evidence, variable: str, dropped: Sequence[str]) -> str:
    """A search path without some entries. Empty ones go too: they stand for the current folder."""
    entries = evidence.python.variables.get(variable, "").split(separator(evidence))
    return separator(evidence).join(entry for entry in entries if entry and entry not in dropped)


def has_own_rule(variable: str) -> bool:
    return bool(NOT_TO_UNSET.search(variable)) or variable.endswith("_ALLOC_CONF")
