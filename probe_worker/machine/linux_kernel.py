"""What the Linux kernel knows about a failure. Slower than `host`, and it opens device nodes."""

from __future__ import annotations

import errno
import os
import re
import subprocess
import sys
import time

from probe_worker import files
from probe_worker.machine import host
from probe_worker.session import Session, or_none

SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
NONBLOCKING = getattr(os, "O_NONBLOCK", 0)
MAX_RECORDS, MAX_FAULTS, MAX_OTHER_LINES = 100_000, 200, 40
DRIVER_RECORD = r"^\d+,\d+,(\d+),[^;\n]*;((?:NVRM|nvidia-nvswitch\d+): .{0,300})"
XID = r"Xid \([^)]*\): \d+,"
FAULT = r"fallen off the bus|RmInitAdapter failed|API mismatch|open kernel modules|RESET_REQUIRED"


def describe(session: Session) -> None:
    if sys.platform == "linux":
        session.facts("kernel", **linux("/"))
        session.calling("open")
        session.facts("kernel", open_errors=open_errors("/"))


def linux(root: str, now_s: float | None = None) -> dict[str, object]:
    folder = os.path.join("lib/modules", files.read(root, "proc/sys/kernel/osrelease") or "-")
    index = files.read(root, folder, "modules.dep")
    module = re.search(r"^(\S*/nvidia(?:-current(?:-open)?)?\.ko[.\w]*):", index or "", re.M)
    return {
        "module_on_disk": None if index is None else bool(module),
        "disk_version": module and _module_version(os.path.join(root, folder, module.group(1))),
        "secure_boot": (files.read(root, SECURE_BOOT) or "").endswith("\x01"),
        "log": or_none(lambda: driver_log(root, now_s)),
    }


def open_errors(root: str) -> dict[str, str]:
    """Why each control node does not open. A container's device filter shows only this way."""
    errors = {}
    for node in host.device_nodes(root):
        if not re.search(r"nvidia\d+$", node):  # Opening one of those would start that GPU.
            try:
                os.close(os.open(os.path.join(root, node), os.O_RDWR | NONBLOCKING))
            except OSError as error:
                errors["/" + node] = errno.errorcode.get(error.errno or 0, "unknown")
    return errors


def _module_version(path: str) -> str | None:
    for program in ("modinfo", "/sbin/modinfo"):
        try:
            output = subprocess.check_output([program, "-F", "version", path], timeout=1)
            return output.decode("ascii", "replace").strip()
        except (OSError, subprocess.SubprocessError):
            continue
    return or_none(lambda: _version_in_file(path))


def _version_in_file(path: str) -> str | None:
    import mmap

    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = re.search(rb"\0version=([\d.]+)\0", data)
        return found.group(1).decode() if found else None


def driver_log(root: str, now_s: float | None = None) -> list[dict[str, object]]:
    """The NVIDIA driver's lines in the kernel log, oldest first, with their age.

    A faulty GPU floods the log, so only the latest line of each kind is kept, and the lines that
    follow a fault cannot push out the one that names it.
    """
    text = _kernel_log(root)
    if now_s is None:
        now_s = time.monotonic()  # The log's own clock, which stands still during a suspend.
    if "NVRM: " not in text and "SXid" not in text:
        return []
    faults: dict[object, tuple[int, int, str]] = {}
    others: dict[object, tuple[int, int, str]] = {}
    for order, (at, line) in enumerate(re.findall(DRIVER_RECORD, text, re.M)):
        xid, fault = re.search(XID, line), re.search(FAULT, line)
        if xid:
            faults[xid.group(), "Fatal" in line] = (order, int(at), line)
        else:
            (faults if fault else others)[line] = (order, int(at), line)
    kept = sorted(faults.values())[-MAX_FAULTS:] + sorted(others.values())[-MAX_OTHER_LINES:]
    return [{"age_s": max(0.0, now_s - at / 1e6), "text": line} for _, at, line in sorted(kept)]


def _kernel_log(root: str) -> str:
    chunks = []
    log = os.open(os.path.join(root, "dev/kmsg"), os.O_RDONLY | NONBLOCKING)
    try:
        for _ in range(MAX_RECORDS):
            try:
                chunk = os.read(log, 8192)
            except BrokenPipeError:
                continue  # That record was overwritten.
            except BlockingIOError:
                break
            if not chunk:
                break
            chunks.append(chunk)
    finally:
        os.close(log)
    return b"".join(chunks).decode("utf-8", "replace")
