"""Reads what the project at hand asks for, from its requirements.txt or pyproject.toml."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers
from kernodeck._model.evidence import Evidence
from kernodeck._packages import extensions
from kernodeck._packages.pins import tag_of, without_tags
from kernodeck._packages.requirement_lines import admits, by_name, in_force, is_met, pin_of

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# Each release of the latter two goes with one torch, so a pin on either pins that too.
FAMILY = ("torch", "torchvision", "torchaudio")


def requirements(evidence: Evidence) -> dict[str, "Requirement"]:
    lines = evidence.requirements.project.requirements
    return by_name(in_force(lines, evidence.python)) if lines else {}


def file_name(evidence: Evidence) -> str:
    is_toml = str(evidence.requirements.project.file).endswith(".toml")
    return "pyproject.toml" if is_toml else "requirements.txt"


def _of_the_family(evidence: Evidence) -> dict[str, "Requirement"]:
    return {name: one for name, one in requirements(evidence).items() if name in FAMILY}


def torch_pins(evidence: Evidence) -> list[str]:
    """A build's tag is kept only if it is a public one."""
    pins = (pin_of(one) for one in _of_the_family(evidence).values())
    return [pin if tag_of([pin]) else without_tags(pin) for pin in pins]


def torch_tag(evidence: Evidence) -> str | None:
    return tag_of(torch_pins(evidence))


def torch_releases(evidence: Evidence) -> tuple[str, ...]:
    """Those of the tables that the project allows, the oldest first."""
    asked, built_for = _of_the_family(evidence), list(_of_pinned_extensions(evidence))
    return tuple(
        row["torch"]
        for row in tables.data()["releases"]
        if all(is_met(requirement, row[name]) for name, requirement in asked.items())
        and all(any(admits(pin, row["torch"]) for pin in pins) for pins in built_for)
    )


def _of_pinned_extensions(evidence: Evidence) -> Iterator[list[str]]:
    """The torch that each compiled package was built for, if the tables know its exact release."""
    for name, asked in requirements(evidence).items():
        rows = extensions.named(name).releases
        if pins := [f"torch{row.torch}" for row in rows if asked.specifier == f"=={row.release}"]:
            yield pins


def intended_release(evidence: Evidence) -> str | None:
    """The newest that it allows, or else that its line for torch does. "0" is one before the tables."""
    rows, asked = tables.data()["releases"], _of_the_family(evidence).get("torch")
    alone = [row["torch"] for row in rows if asked and is_met(asked, row["torch"])]
    too_old = ["0"] if predates(evidence, rows[0]) else []
    return next(reversed(torch_releases(evidence) or alone or too_old), None)


def predates(evidence: Evidence, row: Mapping[str, Any]) -> bool:
    """Whether it allows only releases of torch before this one of the tables."""
    asked = _of_the_family(evidence).get("torch")
    upper = (part for part in asked.specifier if part.operator[0] in "<=") if asked else ()
    return any(numbers(part.version)[:2] < numbers(row["torch"])[:2] for part in upper)


def admits_installed_torch(evidence: Evidence) -> bool:
    asked, version = _of_the_family(evidence).get("torch"), evidence.torch.version
    if version is None:
        return False
    if asked and not is_met(asked, version):
        return False
    is_listed = tables.release(version) is not None
    return not is_listed or version.partition("+")[0] in torch_releases(evidence)
