"""NVIDIA's Xids (errors of a GPU) and SXids (errors of an NVSwitch), as the kernel logs them.

`_knowledge/xids.toml` says what each number means.
"""

import re
from enum import Enum, IntEnum
from functools import cache
from typing import Any, Literal, NamedTuple

from kernodeck import _knowledge


class Remedy(Enum):
    """What to do first."""

    NONE = "none"
    RESTART_PROGRAM = "restart the program"
    RESET_GPU = "reset the GPU"
    REBOOT = "restart the machine"
    INSPECT = "have the hardware inspected"
    UPDATE = "update the vGPU software"
    UNKNOWN = "unknown"


class Recovery(IntEnum):
    """What the driver itself asks for: NVML's recovery action, which Xid 154 also announces."""

    NONE = 0
    RESET_GPU = 1
    REBOOT_NODE = 2
    DRAIN_PEER_TRAFFIC = 3
    DRAIN_AND_RESET = 4
    RECOVER_IMEX_DOMAIN = 5
    RESET_BUS = 6
    REBOOT_SYSTEM = 7


class Subject(Enum):
    """What the error is about."""

    PROGRAM = "program"  # A program's own fault, or the clean-up after one. The GPU is sound.
    MEMORY = "memory"
    NVLINK = "nvlink"
    BUS = "bus"
    POWER = "power"
    GPU = "gpu"  # Its firmware or one of its engines.


class Entry(NamedTuple):
    meaning: str
    remedy: Remedy
    subject: Subject


@cache
def table(kind: Literal["xid", "sxid"]) -> dict[int, Entry]:
    return {
        number: Entry(row["meaning"], Remedy(row["remedy"]), Subject(row["subject"]))
        for row in _knowledge.read("xids.toml")[kind]
        for number in row["numbers"]
    }


def own_finding(number: int) -> dict[str, Any] | None:
    """The cause and the options of `Cause.finding`, for an Xid whose entry has them."""
    rows = _knowledge.read("xids.toml")["xid"]
    return next((row.get("finding") for row in rows if number in row["numbers"]), None)


OFF_THE_BUS, RECOVERY_CHANGED = 79, 154
NVLINK_5 = range(144, 151)  # The line itself says whether it is fatal.

# These are compiled at their first use, which a run without an Xid never reaches.
_ADDRESS = r"(?:[\da-f]{4,8}:)?[\da-f]{2}:[\da-f]{2}"
_LINE = (
    rf"(?i)\b(?P<switch>S?)Xid ?\((?:PCI:)?(?P<address>{_ADDRESS})[^)\n]{{0,40}}\): ?"
    r"(?P<number>\d{1,5}),(?P<rest>.{0,400})"
)
_PROCESS = r"\bname=[^,]*"  # A program may have any name, "Fatal" included.
_SEVERITY = r"(?i)\b(non-?)?fatal\b"
_NEW_RECOVERY = r"(?i)changed from .{1,60}? to 0x([\da-f]{1,4})\b"


class Xid(NamedTuple):
    """One Xid or SXid in a log."""

    number: int
    address: str  # As `slot` gives it. For an SXid it is the switch's.
    switch: bool = False
    fatal: bool | None = None  # If the line says so.
    recovery: int | None = None  # What Xid 154 asks for from now on. See `Recovery`.

    @property
    def name(self) -> str:
        return f"{'SXid' if self.switch else 'Xid'} {self.number}"

    @property
    def entry(self) -> Entry:
        """The table's entry, corrected by what the line itself says."""
        if self.switch:
            unlisted = Remedy.RESET_GPU if self.fatal else Remedy.UNKNOWN
            entry = table("sxid").get(
                self.number, Entry("an NVSwitch error", unlisted, Subject.NVLINK)
            )
        else:
            entry = table("xid").get(
                self.number, Entry("an unlisted error", Remedy.UNKNOWN, Subject.GPU)
            )
        if self.recovery is not None:
            return entry._replace(remedy=remedy_of(self.recovery))
        states_severity = self.number in NVLINK_5 or (
            self.switch and entry.remedy is Remedy.RESET_GPU
        )
        if states_severity and not self.fatal:
            return entry._replace(remedy=Remedy.NONE)
        return entry


def parse(line: str) -> Xid | None:
    """The event in one line of the kernel log, behind any prefix."""
    found = re.search(_LINE, line)
    if not found:
        return None
    number, switch = int(found["number"]), bool(found["switch"])
    rest = re.sub(_PROCESS, "", found["rest"])
    severity = re.search(_SEVERITY, rest)
    recovery = re.search(_NEW_RECOVERY, rest) if number == RECOVERY_CHANGED and not switch else None
    return Xid(
        number,
        slot(found["address"]) or "",
        switch,
        fatal=not severity[1] if severity else None,
        recovery=int(recovery[1], 16) if recovery else None,
    )


def slot(text: str | None) -> str | None:
    """The first PCI address in the text as `0000:3b:00`. Each source spells it in its own way."""
    found = re.search(rf"\b{_ADDRESS}\b", text or "", re.IGNORECASE)
    return f"0000:{found[0].lower()}"[-len("0000:3b:00") :] if found else None


def remedy_of(recovery: int) -> Remedy:
    if recovery == Recovery.NONE:
        return Remedy.NONE
    if recovery in (Recovery.RESET_GPU, Recovery.DRAIN_AND_RESET):
        return Remedy.RESET_GPU
    if recovery in (Recovery.REBOOT_NODE, Recovery.RESET_BUS, Recovery.REBOOT_SYSTEM):
        return Remedy.REBOOT
    return Remedy.UNKNOWN
