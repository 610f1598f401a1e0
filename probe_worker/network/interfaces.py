"""This node's IP addresses, and the one that gloo will choose. Linux only."""

from __future__ import annotations

import array
import os
import socket
import struct
import sys

from probe_worker import files
from probe_worker.session import or_none

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SIOCGIFCONF, SIOCGIFMTU = 0x8912, 0x8921
REQUEST_BYTES = struct.calcsize("16sLLHBBB0L")  # struct ifreq
MAX_ADDRESSES = 256
IPV6_SCOPES = ("00", "10")  # Global and loopback. A link's own addresses name no node.


def listed() -> list[dict[str, Any]]:
    return [
        {"name": name, "address": address, "mtu": _mtu(name), "rate_mbit": _rate_mbit(name)}
        for name, address in (*_ipv4(), *_ipv6())
    ][:MAX_ADDRESSES]


def _ask(request: int, argument: bytes) -> bytes:
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    with socket.socket() as handle:
        return fcntl.ioctl(handle, request, argument)


def _ipv4() -> list[tuple[str, str]]:
    table = array.array("B", bytes(MAX_ADDRESSES * REQUEST_BYTES))
    size = struct.unpack("iP", _ask(SIOCGIFCONF, struct.pack("iP", *table.buffer_info()[::-1])))[0]
    rows = (table[at : at + REQUEST_BYTES].tobytes() for at in range(0, size, REQUEST_BYTES))
    return [(os.fsdecode(row[:16].split(b"\0")[0]), socket.inet_ntoa(row[20:24])) for row in rows]


def _ipv6() -> list[tuple[str, str]]:
    rows = (line.split() for line in (files.read("/proc/net/if_inet6") or "").splitlines())
    return [
        (row[5], socket.inet_ntop(socket.AF_INET6, bytes.fromhex(row[0])))
        for row in rows
        if row[3] in IPV6_SCOPES
    ]


def _mtu(name: str) -> int | None:
    request = os.fsencode(name).ljust(REQUEST_BYTES, b"\0")
    return or_none(lambda: int(struct.unpack_from("i", _ask(SIOCGIFMTU, request), 16)[0]))


def _rate_mbit(name: str) -> int | None:
    """None for an interface with no card behind it: a veth or a tunnel makes its rate up."""
    folder = os.path.join("/sys/class/net", name)
    rate = files.read(folder, "speed") or ""
    is_real = files.exists(folder, "device") or files.exists(folder, "bonding")
    return int(rate) if is_real and rate.isdigit() else None


def chosen_by_gloo(interfaces: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The first that GLOO_SOCKET_IFNAME names, or else that of the host's name, or else loopback.

    None if the variable names one that has no address.
    """
    variable = os.environ.get("GLOO_SOCKET_IFNAME", "")
    if len(variable) > 1:
        named = [[one for one in interfaces if one["name"] == n] for n in variable.split(",") if n]
        return named[0][0] if named and all(named) else None
    address = next(filter(_is_ours, _addresses_of_our_name()), "127.0.0.1")
    known = (one for one in interfaces if one["address"] == address)
    return next(known, {"name": "lo" if address.startswith("127.") else None, "address": address})


def _addresses_of_our_name() -> list[str]:
    found = or_none(lambda: socket.getaddrinfo(socket.gethostname(), 0, type=socket.SOCK_STREAM))
    return [str(entry[4][0]) for entry in found or ()]


def _is_ours(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as handle:
            handle.bind((address, 0))
    except OSError:
        return False
    return True
