"""The GPUs that a library has CUDA kernels for.

NVIDIA does not document this layout. It holds for CUDA 11 to 13: containers lie back to back,
usually one for each source file, and each has an entry for each GPU. Headers are never compressed.
"""

from __future__ import annotations

from probe_worker.binaries.formats import Binary

SECTIONS = (b".nv_fatbin", b".nv_fatb")
MAGIC = 0xBA55ED50
KINDS = {1: "compute", 2: "sm"}  # PTX, and machine code.
SUFFIXES = {0x100000: "a", 0x200000: "f"}
LEAST_HEADER = 48


def kernels(binary: Binary) -> list[dict[str, object]]:
    """Each set of architectures, with the number of containers that have just that set."""
    counts: dict[tuple[tuple[str, ...], str | None], int] = {}
    for section in filter(None, map(binary.sections.get, SECTIONS)):
        at = section.start
        while at < section.stop:
            if not binary.unpack("B", at)[0]:  # The linker pads between containers.
                at += 1
                continue
            magic, header, size = binary.unpack("I2xHQ", at)
            if magic != MAGIC or not header:
                raise ValueError("the layout of its kernels is not known")
            key = _container(binary, at + header, at + header + size)
            counts[key] = counts.get(key, 0) + 1
            at += header + size
    return [{"archs": archs, "ptx": ptx, "count": n} for (archs, ptx), n in counts.items() if archs]


def _container(binary: Binary, at: int, end: int) -> tuple[tuple[str, ...], str | None]:
    """Its architectures as torch spells them, and the version of its PTX if it has any."""
    archs, ptx = set(), None
    while at < end:
        kind, header, size, minor, major, arch, flags = binary.unpack("H2xIQ8xHHI8xQ", at)
        if header < LEAST_HEADER:
            raise ValueError("the layout of its kernels is not known")
        if kind in KINDS:
            suffix = next((letter for flag, letter in SUFFIXES.items() if flags & flag), "")
            archs.add(f"{KINDS[kind]}_{arch}{suffix}")
            ptx = f"{major}.{minor}" if KINDS[kind] == "compute" else ptx
        at += header + size
    return tuple(sorted(archs)), ptx
