"""The optional checks. Each file here declares one as `CHECK`, and the file's name is the check's.

A file whose name starts with an underscore is not offered by `--with`. The declarations load only
when they are asked for, so that the default check does not pay for them.
"""

import os
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernodeck._model.plan import Plan

if TYPE_CHECKING:
    from kernodeck._check.optional._declaration import Check

# What `--import` and `burn` run.
NOT_OFFERED = ("module", "burn", "links")


@cache
def names() -> tuple[str, ...]:
    """What `--with` takes."""
    files = sorted(os.listdir(os.path.dirname(__file__)))
    return tuple(name[:-3] for name in files if name.endswith(".py") and name[0] != "_")


def exists(name: str | None) -> bool:
    return name in (*names(), *NOT_OFFERED)


def named(name: str) -> "Check[Any]":
    module = f"_{name}" if name in NOT_OFFERED else name
    check: Check[Any] = import_module(f"{__name__}.{module}").CHECK
    return check


def asked_for(plan: Plan) -> list["Check[Any]"]:
    """Those of `--with`, in the order in which they run and are reported."""
    return sorted(map(named, filter(exists, set(plan.checks))), key=lambda check: check.position)


def stages_of(plan: Plan) -> list[str]:
    """The stages that follow the ten core ones in a report."""
    modules = [f"import:{name}" for name in dict.fromkeys(plan.imports)]
    burn = ["burn", "links"] if plan.burn else []
    return [*(check.name for check in asked_for(plan)), *modules, *burn]
