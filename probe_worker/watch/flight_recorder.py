"""Reads the JSON dumps of torch's flight recorder. The hooks and `explain` both do."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CALLS = 32


def groups_in(dumps: list[dict[str, Any]]) -> list[dict[str, object]]:
    """The collectives of each process group. The group that was used last comes last."""
    groups: dict[str, dict[int, Any]] = {}
    for dump in dumps:
        for entry in dump.get("entries", ()):
            if not entry.get("is_p2p"):
                backend = entry["profiling_name"].partition(":")[0]
                name = f"{backend}:{entry['process_group'][0]}"
                groups[name] = groups.pop(name, {})
                groups[name].setdefault(entry["collective_seq_id"], entry)
    return [_group(name, entries) for name, entries in groups.items()]


def _group(name: str, by_number: dict[int, Any]) -> dict[str, object]:
    entries = [by_number[number] for number in sorted(by_number)]
    calls = [
        {
            "number": entry["collective_seq_id"],
            "name": entry["profiling_name"].rpartition(":")[2],
            "tensors": _tensors(entry),
        }
        for entry in entries[-MAX_CALLS:]
    ]
    unbroken = entries[-1]["collective_seq_id"] - entries[0]["collective_seq_id"] < len(entries)
    times = [round(entry["time_created_ns"] / 1e9, 4) for entry in entries] if unbroken else []
    return {"name": name, "calls": calls, "begun_at": times}


def _tensors(entry: dict[str, Any]) -> str:
    """Such as "Float [4, 8]"."""
    pairs = zip(entry["input_dtypes"][:4], entry["input_sizes"])
    return ", ".join(f"{dtype} {size}" for dtype, size in pairs)
