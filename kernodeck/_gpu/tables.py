"""Look-ups in the dated compatibility data of tables.json. What it lacks is None: unknown.

Each row there says where it was read. A pair of versions is a range that includes both ends.
"""

import re
from collections.abc import Iterable
from typing import Any

from kernodeck import _knowledge

JETSON_CAPABILITIES = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}  # Each needs kernels of its own.
JETSON_UNIFIED_CUDA = (13, 2)  # From this CUDA on, Xavier and Orin run the kernels of other GPUs.


def data() -> dict[str, Any]:
    tables: dict[str, Any] = _knowledge.read("tables.json")
    return tables


def numbers(version: str | None) -> tuple[int, ...]:
    """The leading numbers of a version: (2, 14, 1) for `2.14.1+cu130`."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", version or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def release(version: str | None) -> dict[str, Any] | None:
    """The row of a published release. Nightlies and builds from source have none."""
    plain = (version or "").partition("+")[0]
    return next((row for row in data()["releases"] if row["torch"] == plain), None)


def _within(version: str | None, ends: Iterable[str] | None) -> bool:
    """Whether the major and minor lie in a row's range. A row without one holds for all."""
    if ends is None:
        return True
    first, last = map(numbers, ends)
    return first <= numbers(version)[:2] <= last


def refuses_python(torchvision: str | None, python: str | None) -> bool:
    """Whether a torchvision release excludes this very patch release of Python."""
    rows = data()["refused_pythons"]
    return any(row["python"] == python and _within(torchvision, row["torchvision"]) for row in rows)


def first_torch_for_numpy_2(system: str | None) -> str:
    return str(_row("numpy_2", system="Windows" if system == "Windows" else "Linux")["torch"])


def driver_floor(cuda: str, system: str | None) -> str | None:
    """The oldest driver that runs this CUDA. The minor version plays no part."""
    floors = _row("driver_floors", cuda=cuda.partition(".")[0])
    return floors.get("Windows" if system == "Windows" else "Linux")


def _row(table: str, **wanted: str) -> dict[str, Any]:
    return next((row for row in data()[table] if wanted.items() <= row.items()), {})


def driver_with(cuda: str) -> int | None:
    """The oldest driver branch that is known to support this CUDA in full."""
    rows = data()["paired_drivers"]
    return next((row["driver"] for row in rows if numbers(row["cuda"]) >= numbers(cuda)), None)


def cuda_of_driver(driver: str, system: str | None) -> str | None:
    """The newest CUDA that a driver is known to support in full."""
    runs: list[str] = [
        row["cuda"]
        for row in data()["paired_drivers"]
        if numbers(driver) >= max((row["driver"],), numbers(driver_floor(row["cuda"], system)))
    ]
    return runs[-1] if runs else None


def last_driver(capability: str | None) -> int | None:
    """The last driver branch for a GPU that newer drivers have dropped."""
    rows = data()["last_drivers"]
    return next((row["driver"] for row in rows if _within(capability, row["capabilities"])), None)


def architectures(
    torch: str, cuda: str, machine: str, system: str | None = None
) -> tuple[str, ...]:
    """What a published wheel was compiled for. Some Windows wheels differ from those for Linux."""
    for row in data()["architectures"]:
        if (
            row.get("system") in (None, system)
            and row["machine"] == machine
            and cuda in row["cuda"]
            and _within(torch, row.get("torch"))
        ):
            return tuple(f"sm_{sm}" for sm in row["sm"])
    return ()


def gfx_targets(rocm: str, torch: str | None = None) -> tuple[str, ...]:
    return tuple(
        gfx
        for row in data()["gfx"]
        if _within(rocm, row["rocm"]) and _within(torch, row.get("torch"))
        for gfx in row["targets"]
    )


def index_only(torch: str, tag: str) -> tuple[str, ...]:
    """The dependencies of a build that PyTorch's index has and PyPI has not."""
    names = []
    for row in data()["index_only"]:
        if tag.startswith(row["tag"]) and _within(torch, row.get("torch")):
            names += row["packages"]
            if stem := row.get("for_each_gfx"):
                names += (stem + gfx for gfx in gfx_targets(tag.removeprefix("rocm"), torch))
    return tuple(names)


def has_kernels(archs: Iterable[str], capability: str, cuda: str | None = None) -> bool:
    """Whether compiled kernels run on this GPU: the same major, and a minor that is not higher.

    `cuda` is the release that they were compiled with, which matters on a Jetson.
    """
    gpu = numbers(capability) or (0,)
    unified = numbers(cuda) >= JETSON_UNIFIED_CUDA and gpu in ((7, 2), (8, 7))
    for kind, built, suffix in _parsed(archs):
        exact = suffix == "a" or (gpu in JETSON_CAPABILITIES and not unified)
        if kind == "sm" and (built == gpu or (not exact and built[0] == gpu[0] and built < gpu)):
            return True
    return False


def has_ptx(archs: Iterable[str], capability: str) -> bool:
    """Whether the driver can compile kernels for this GPU at first use."""
    plain = (built for kind, built, suffix in _parsed(archs) if kind == "compute" and not suffix)
    return any(built <= numbers(capability) for built in plain)


def _parsed(archs: Iterable[str]) -> list[tuple[str, tuple[int, ...], str]]:
    found = (re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", arch) for arch in archs)
    return [(m[1], (int(m[2]), int(m[3])), m[4]) for m in found if m]


def card_names() -> str:
    """A regular expression for the name of any known NVIDIA card."""
    return "|".join(row["names"] for row in data()["cards"])


def capability_of(name: str) -> str | None:
    named = (row for row in data()["cards"] if re.search(rf"\b({row['names']})\b", name, re.I))
    return next((row["capability"] for row in named), None)


def generation_of(device_id: int) -> str | None:
    """A capability of the same generation as an NVIDIA PCI id, for when no driver can be asked.

    None for the ids of a card's audio and USB functions.
    """
    below = [row for row in data()["nvidia_devices"] if int(row["first"], 16) <= device_id]
    return below[-1]["capability"] if below else None


def is_integrated(gfx: str | None) -> bool:
    return any(gfx in row["targets"] for row in data()["integrated_gfx"])


def is_listed(devices: str, device_id: int | None) -> bool:
    """Whether a PCI id is of a family that XPU (`intel_devices`) or ROCm (`amd_devices`) serves."""
    return any(f"{device_id or 0:04x}".startswith(tuple(row["ids"])) for row in data()[devices])
