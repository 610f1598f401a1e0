"""The facts of a node's network."""

import re
from dataclasses import dataclass
from typing import Annotated

from kernodeck._model.run import Word

Address = Annotated[str, re.compile(r"[0-9a-f.:]{2,45}\Z")]


@dataclass(frozen=True)
class RdmaPort:
    device: Word = "unknown"
    state: Word | None = None
    rate_gbit: float | None = None  # It means nothing on a port that is down.
    link_layer: Word | None = None  # Ethernet for RoCE, and Unknown for EFA.
    is_virtual: bool = False
    has_default_route: bool = False
    is_far_from_gpus: bool = False  # On a NUMA node that has none.
    manages_nvswitch: bool = False
    can_be_opened: bool | None = None


@dataclass(frozen=True)
class Rdma:
    ports: tuple[RdmaPort, ...] | None = None
    memlock_kib: int | None = None  # None: unlimited, or unknown.


@dataclass(frozen=True)
class Interface:
    """One IP address of a node."""

    name: Word | None = None
    address: Address | None = None
    mtu: int | None = None
    rate_mbit: int | None = None

    @property
    def is_loopback(self) -> bool:
        return self.address == "::1" or str(self.address).startswith("127.")
