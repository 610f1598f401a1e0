"""What was found, and what its checks said, as the answer of `kernodeck envs`."""

from collections.abc import Sequence
from typing import Any

from kernodeck._discovery.environments import Found
from kernodeck._model.batch import Batch, Entry
from kernodeck._model.report import SCHEMA_VERSION, Report, to_data


def batch_of(found: Sequence[Found], reports: Sequence[Report]) -> Batch:
    """An environment without torch, or one that was not run, fails only if none has torch."""
    any_torch = any(report._evidence.package.found for report in reports)
    none_has_it = not any_torch and any(report.code == "torch_missing" for report in reports)

    def excused(one: Found, report: Report) -> bool:
        if report.code == "torch_missing":
            return any_torch
        without = report.code == "interpreter_unsupported" and not one.torch.version
        return (without or report.code == "not_checked") and (any_torch or none_has_it)

    return Batch(
        tuple(
            Entry(one.name, report, excused(one, report), one.is_shells, tuple(one.kernels))
            for one, report in zip(found, reports, strict=True)
        )
    )


def listing_of(found: Sequence[Found], details: bool) -> dict[str, Any]:
    environments = [
        {
            "name": one.name,
            "origin": one.target.origin,
            "python": one.python_version,
            "torch": one.torch.version,
            "backend": one.torch.backend,
            "shell": one.is_shells,
            "kernels": one.kernels,
            "problem": one.problem,
            **({"details": {"python": one.target.python}} if details else {}),
        }
        for one in found
    ]
    return {"schema_version": SCHEMA_VERSION, "environments": to_data(environments)}
