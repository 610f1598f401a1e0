"""Quantities, written with their units."""

PREFIXES = ("", "k", "M", "G", "T", "P")


def rate(per_second: float, unit: str) -> str:
    """`rate(1.25e9, "B/s")` is `1.25 GB/s`."""
    value = float(f"{per_second:.3g}")
    for prefix in PREFIXES[:-1]:
        if value < 1000:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:.3g} {PREFIXES[-1]}{unit}"


def size(mib: float) -> str:
    """`size(1536)` is `1.50 GiB`."""
    if mib >= 1024:
        return f"{mib / 1024:.2f} GiB"
    return f"{mib:.0f} MiB" if mib >= 100 else f"{mib:.3g} MiB" if mib >= 0.01 else "0 MiB"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
