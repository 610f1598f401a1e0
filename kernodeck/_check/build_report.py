"""From Evidence to a Report. The allow-list: each shareable value is picked here by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from kernodeck._check.parts import gpu_cases
from kernodeck._engine.engine import SEVERITIES, judge
from kernodeck._gpu.usable_gpus import address_of, spared_gpus
from kernodeck._model import report
from kernodeck._model.evidence import Evidence
from kernodeck._model.plan import COMPUTE_STAGES, STAGES
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import listed
from kernodeck._packages.pins import name_of
from kernodeck._rules.case import Case, paths_of
from kernodeck._rules.cause import CAUSES, GPU_STAGES, Cause
from kernodeck._rules.first_failure import asks_driver_itself, wrong_value
from kernodeck._rules.hardware.readings import first_faults
from kernodeck._rules.own import CPU_OK, OK, QUICK_OK

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

OWN_FAILURES = (1, 130)
Answer = TypeVar("Answer", bound="DataclassInstance")
Judged = tuple[Case, list[Finding]]


def diagnose(evidence: Evidence) -> Report:
    cases, plan = gpu_cases(evidence), evidence.plan
    gpus = sorted(((case, judge(case)) for case in cases), key=_mildness)
    if not (evidence.check_parts or plan.checks or plan.imports or plan.burn):
        return _report(evidence, gpus, [], ())
    from kernodeck._check import check_results

    results = check_results.results_of(evidence, cases)
    checks = [(result.case, list(result.outcome.findings)) for result in results]
    return _report(evidence, gpus, checks, check_results.stages(evidence, results))


def _mildness(judged: Judged) -> tuple[bool, bool]:
    """A GPU that is only in use, or only slow, must not hide one that is broken."""
    case, findings = judged
    in_use = any(finding.action == "free_gpu" for finding in findings)
    return in_use, bool(case.stage) and findings[0].code == "gpu_slow"


def with_failing_gpus(passed: Report, stage: str, findings: Mapping[int, Finding]) -> Report:
    """A report that passed alone, after a comparison with others has failed some of its GPUs."""
    pinned = [_pinned(finding, [index], passed._evidence) for index, finding in findings.items()]
    devices = tuple(
        replace(d, status="failed", code=findings[d.index].code) if d.index in findings else d
        for d in passed.devices
    )
    return replace(failed_by(passed, stage, pinned), devices=devices)


def failed_by(original: Report, stage: str, errors: Sequence[Finding]) -> Report:
    """The same report, headed by errors that its own evidence cannot show."""
    return replace(
        original,
        status="failed",
        code=errors[0].code,
        exit_code=CAUSES[errors[0].code].exit_code_of_failure,
        stage=stage,
        stages=tuple(
            replace(s, status="failed") if s.name == stage else s for s in original.stages
        ),
        failure=report.Failure(kind="error"),
        findings=(*(replace(error, _stage=stage) for error in errors), *original.findings),
    )


def own_failure(evidence: Evidence, finding: Finding) -> Report:
    """A report that needs no rule to work."""
    return _report(evidence, [(Case(evidence), [finding])], [], ())


def overruled(original: Answer, finding: Finding) -> Answer:
    """The same answer, headed by a failure of kernodeck's own."""
    return replace(
        original,
        status="error",
        code=finding.code,
        exit_code=CAUSES[finding.code].exit_code_of_failure,
        findings=(finding, *vars(original)["findings"]),
    )


def runtime_of(evidence: Evidence) -> report.Runtime:
    python = evidence.python
    return report.Runtime(python=python.version, system=python.system, machine=python.machine)


def pytorch_of(evidence: Evidence) -> report.PyTorch:
    torch = evidence.torch
    has_no_backend = torch.imported and torch.backend == "cpu" and evidence.plan.device != "cpu"
    return report.PyTorch(
        imported=torch.imported,
        version=torch.version,
        cuda=torch.cuda,
        hip=torch.hip,
        backend=torch.backend,
        gpu_available=False if has_no_backend else torch.available,
        visible_device_count=0 if has_no_backend else torch.count,
    )


def _report(
    evidence: Evidence, gpus: list[Judged], checks: list[Judged], optional: tuple[report.Stage, ...]
) -> Report:
    """The first GPU that failed speaks for the core stages, and the first failure for the whole."""
    case = next((case for case, _ in gpus if case.stage), gpus[0][0])
    failing = sorted((judged for judged in gpus + checks if judged[0].stage), key=_mildness)
    first, its_findings = failing[0] if failing else (None, [])
    verdict = its_findings[0] if first else None
    e, findings = case.evidence, _merged(gpus, checks, verdict)
    code = CAUSES[findings[0].code] if first else _passing(e)
    exit_code = code.exit_code_of_failure if first else 0
    return Report(
        status=status_of(exit_code),
        code=code.name,
        exit_code=exit_code,
        stage=_stage_of(first) if first else "complete",
        runtime=runtime_of(e),
        pytorch=pytorch_of(e),
        execution=report.Execution(
            device=e.compute.device,
            product_verified=_verified(case, "matmul"),
            gradient_verified=_verified(case, "gradient"),
            loss=e.compute.loss,
        ),
        host=e.smi,
        devices=tuple(_devices(gpus, checks)),
        stages=(*_stages(case), *optional),
        failure=_failure(first) if first else None,
        findings=findings,
        _evidence=evidence,
        _driver_version=case.driver_version,
        _driver_cuda=case.driver_cuda,
        _failed_run=first.run if first else None,
    )


def status_of(exit_code: int) -> report.Status:
    return "error" if exit_code in OWN_FAILURES else "failed" if exit_code else "ok"


def _passing(evidence: Evidence) -> Cause:
    plan = evidence.plan
    if plan.quick or spared_gpus(evidence):
        return QUICK_OK
    return CPU_OK if plan.device == "cpu" else OK


def _stage_of(case: Case) -> str:
    return str(case.part.stage if case.part else case.stage)


def _merged(
    gpus: list[Judged], checks: list[Judged], verdict: Finding | None
) -> tuple[Finding, ...]:
    """The gravest first. What several GPUs share is said once, and says which they are."""
    owners: dict[Finding, list[int]] = {}
    errors = {_gist(f) for _, found in gpus + checks for f in found if f.severity == "error"}
    for case, findings in gpus + checks:
        # A warning of what may fail says nothing more, once that has failed.
        for finding in (f for f in findings if f.severity == "error" or _gist(f) not in errors):
            indices = owners.setdefault(replace(finding, _stage=_stage_of(case)), [])
            gpu = _gpu_to_name(finding, case, several=len(gpus) > 1)
            if gpu is not None and gpu not in indices:
                indices.append(gpu)
    # The verdict's own finding comes first, also where a check that was not asked for has errors.
    ranked = sorted(owners, key=lambda own: (own != verdict, SEVERITIES.index(own.severity)))
    return tuple(_pinned(finding, owners[finding], gpus[0][0].evidence) for finding in ranked)


def _gist(finding: Finding) -> object:
    """Two findings say the same if they ask to install the same packages."""
    return tuple(map(name_of, finding._change.requirements)) if finding._change else finding.summary


def _gpu_to_name(finding: Finding, case: Case, several: bool) -> int | None:
    """The GPU whose process gave this finding, unless naming it would add nothing."""
    if case.part is None:
        gpu = case.evidence.plan.device_index if finding.severity == "error" else None
    else:
        gpu = case.part.gpu if finding.code != "interrupted" else None
    if gpu is None or finding.summary.startswith(f"GPU {gpu}") or _has_an_address(finding):
        return None
    # A lone process that fails to start the driver does not show which GPU is to blame.
    is_the_cards = finding._blame == "hardware" and not case.starting
    return gpu if several or (is_the_cards and address_of(case.evidence, gpu)) else None


def _has_an_address(finding: Finding) -> bool:
    return re.search(r"\b[\da-f]{4}:[\da-f]{2}:[\da-f]{2}\b", finding.summary) is not None


def _pinned(finding: Finding, indices: list[int], evidence: Evidence) -> Finding:
    """The same finding, beginning with the GPUs that it is about."""
    if not indices:
        return finding

    def named(index: int) -> str:
        address = address_of(evidence, index) if finding._blame == "hardware" else None
        return f"{index} ({address})" if address else str(index)

    label, local = f"GPU {listed(map(named, indices))}: ", finding._local
    local = replace(local, summary=label + local.summary) if local else None
    return replace(finding, summary=label + finding.summary, _local=local)


def _verified(case: Case, stage: str) -> bool:
    earlier = COMPUTE_STAGES[: COMPUTE_STAGES.index(stage) + 1]
    return case.run.passed(stage) and not any(wrong_value(case.evidence, name) for name in earlier)


def _stages(case: Case) -> Iterator[report.Stage]:
    e = case.evidence
    unchecked: set[str] = set(COMPUTE_STAGES) if e.compute.spared else set()
    if e.plan.quick and not asks_driver_itself(e):
        unchecked.update(GPU_STAGES)
    for name in STAGES:
        ran = None if name in unchecked else case.run.stage(name)
        yield report.Stage(
            name=name,
            status="failed" if name == case.stage else "ok" if ran else "skipped",
            duration_s=ran.duration_s if ran else None,
        )
        if name == case.stage:
            unchecked.update(STAGES)


def _devices(gpus: list[Judged], checks: list[Judged]) -> Iterator[report.Device]:
    e = gpus[0][0].evidence
    free_mib = {
        case.evidence.plan.device_index: case.evidence.compute.free_mib
        for case, _ in gpus
        if case.run.ending != "interrupted"
        and not (e.plan.inventory or case.evidence.compute.spared)
    }
    computed = set(free_mib)
    # An optional check that ran on each GPU can fail one that passed the core stages.
    failures: dict[int | None, str] = {}
    for case, findings in gpus + checks:
        index = case.part.gpu if case.part else case.evidence.plan.device_index
        if case.stage and index in computed and case.run.ending != "interrupted":
            failures.setdefault(index, findings[0].code)
    for case, _ in checks:
        if case.stage == "hardware":  # It reads every GPU, also those that computed nothing.
            for index, fault in first_faults(case.evidence).items():
                if index not in failures:
                    failures[index], free_mib[index] = fault.code, None
    passing = _passing(Evidence(plan=e.plan)).name  # Another GPU may have been spared.
    for gpu in e.torch.gpus:
        code = failures.get(gpu.index, passing if gpu.index in computed else None)
        yield report.Device(
            index=gpu.index,
            name=gpu.name,
            capability=gpu.gfx if e.torch.backend == "rocm" else gpu.capability,
            memory_total_mib=gpu.total_mib,
            memory_free_mib=free_mib.get(gpu.index),
            status="failed" if gpu.index in failures else "ok" if code else "skipped",
            code=code,
        )


def _failure(case: Case) -> report.Failure | None:
    if case.kind is None:
        return None
    run, cut_off = case.run, case.kind in ("timeout", "crash")
    return report.Failure(
        kind=case.kind,
        call=None if case.kind == "wrong_result" else case.call,
        error_code=next(iter(case.cuda_errors), None) if case.kind == "error" else None,
        signal=run.signal if cut_off else None,
        library=run.library if cut_off else None,
        unkillable=run.unkillable,
        frame=_shareable_frame(case),
        advancing=run.advancing if case.kind == "timeout" else None,
    )


def _shareable_frame(case: Case) -> str | None:
    """The innermost frame in torch itself, by module name. Other files' names are the user's."""
    root = paths_of(case.evidence).dirname(case.evidence.package.origin or "")
    frames = case.run.frames if case.kind in ("timeout", "crash") else case.error.frames
    for frame in frames if root else ():
        found = re.fullmatch(r"((?:[\\/]\w+)+)\.py", frame.file.removeprefix(root), re.ASCII)
        if found and frame.file.startswith(root) and re.fullmatch(r"<?\w+>?", frame.function):
            module = re.sub(r"[\\/]", ".", found[1]).removesuffix(".__init__")
            return f"torch{module}:{frame.line} in {frame.function}"
    return None
