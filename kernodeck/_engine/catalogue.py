"""Every rule that is written in Python. A rule is declared when its module is imported."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from kernodeck._rules.cause import RULES, Rule

OF_JOBS = "kernodeck._rules.jobs"


def rules(of_jobs: bool) -> list[Rule]:
    """Those about a watched job are loaded when there is one. They are silent in any other case."""
    if of_jobs:
        _load(OF_JOBS)
    return RULES


@cache
def _load(package: str) -> None:
    for module in iter_modules(import_module(package).__path__, f"{package}."):
        if not module.ispkg:
            import_module(module.name)
        elif module.name != OF_JOBS:
            _load(module.name)


_load("kernodeck._rules")
