"""`--import MODULE`: the module imports after torch."""

from dataclasses import dataclass

from kernodeck._check.optional._declaration import Check, passed
from kernodeck._model.facts import Release


@dataclass(frozen=True)
class Module:
    version: Release | None = None


CHECK = Check(
    name="module",
    position=100,
    probe="checks.extensions.module",
    values=Module,
    judge=lambda seen, case: passed(),  # That the probe ran to its end is all that is asked.
    describe=lambda seen, case: f"version {seen.version} imports" if seen.version else "imports",
    subjects=lambda evidence: list(dict.fromkeys(evidence.plan.imports)),
)
