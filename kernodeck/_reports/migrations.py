"""Brings what an earlier release saved into today's form. Only this module knows the old keys."""

from collections.abc import Iterator
from typing import Any

from kernodeck._logs.tracebacks import links_in
from kernodeck._model.report import DETAILS_VERSION, to_data
from kernodeck._support.errors import UsageError

EVIDENCE_KEYS_OF_1 = {"lanes": "gpu_parts", "units": "check_parts"}
PART_KEYS_OF_1 = {
    "index": "gpu",
    "probe": "check",
    "check": "measured",
    "passes_without_p2p": "cured_by_retry",
}


def details_of(report: dict[str, Any]) -> dict[str, Any]:
    """The private part of a report or a trial, which may be damaged in any way, or absent."""
    details = report.get("details")
    if not isinstance(details, dict):
        return {}
    version = details.get("version", 1)
    if version == 1:
        return _from_version_1(details)
    if version != DETAILS_VERSION:
        raise UsageError("its details are of another format. A newer kernodeck may read them")
    return details


def _from_version_1(details: dict[str, Any]) -> dict[str, Any]:
    evidence = _renamed(details.get("evidence"), EVIDENCE_KEYS_OF_1)
    for key in EVIDENCE_KEYS_OF_1.values():
        evidence[key] = [_renamed(part, PART_KEYS_OF_1) for part in _objects(evidence, key)]
    # An exception's chain was kept only as the text of its traceback.
    for process in _objects(details.get("job"), "processes"):
        observed, program = process.get("observed"), process.get("program")
        if isinstance(observed, dict) and isinstance(program, dict):
            program["mean_period_s"] = observed.pop("mean_period_s", None)
        for raised in observed.values() if isinstance(observed, dict) else ():
            if isinstance(raised, dict) and isinstance(raised.get("trace"), list):
                raised["chain"] = to_data(links_in("\n".join(map(str, raised["trace"]))))
    return {**details, "evidence": evidence}


def _renamed(data: object, keys: dict[str, str]) -> dict[str, Any]:
    items = data.items() if isinstance(data, dict) else ()
    return {keys.get(key) or key: value for key, value in items}


def _objects(data: object, key: str) -> Iterator[dict[str, Any]]:
    items = data.get(key) if isinstance(data, dict) else None
    return (item for item in (items if isinstance(items, list) else ()) if isinstance(item, dict))
