"""Proves a cause by probing again, in a fresh worker, with one thing changed."""

from dataclasses import replace

from kernodeck._check import optional
from kernodeck._check.collect.assemble import assemble, check_part
from kernodeck._check.collect.jobs import check_job, torch_job
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._check.experiment_plan import follow_ups, suspects
from kernodeck._model import limits
from kernodeck._model.evidence import Experiment
from kernodeck._model.plan import DRIVER_STAGES, IMPORT_STAGES, Target
from kernodeck._rules.case import Case
from kernodeck._rules.first_failure import first_failure
from kernodeck._rules.variables import remaining
from kernodeck._supervise import Job, Supervisor, Worker

AT_ONCE = 2  # Each may import torch, which takes a core and 600 MB.


def run(supervisor: Supervisor, case: Case, limit_s: float = float("inf")) -> list[Experiment]:
    """Stops at the first cure by a single change, or when the check's own deadline comes."""
    waiting, done = suspects(case), []
    # Two that compute would get in each other's way on an exclusive GPU.
    at_once = AT_ONCE if case.stage in (*IMPORT_STAGES, *DRIVER_STAGES) else 1
    while waiting and supervisor.remaining_s > limits.WORTH_STARTING_S:
        batch, waiting = waiting[:at_once], waiting[at_once:]
        folder = supervisor.folder_for(case.evidence.target) if case.part else None
        workers = [
            supervisor.start(_target(case, x), _job(case, x, folder), limit_s) for x in batch
        ]
        for worker in workers:
            supervisor.wait_until_gone(worker)
        done += [_result(case, x, worker) for x, worker in zip(batch, workers, strict=True)]
        if any(x.cured and len(x.entries) <= 1 for x in done):
            break
        waiting = follow_ups(done) or waiting
    return done


def _target(case: Case, experiment: Experiment) -> Target:
    target, name = case.evidence.target, experiment.variable or ""
    changes: dict[str, dict[str, str | None]] = {
        "variable": dict.fromkeys(experiment.entries or (name,)),
        "entry": {name: remaining(case.evidence, name, experiment.entries) or None},
        "user_site": {"PYTHONNOUSERSITE": "1"},
    }
    return replace(target, env={**target.env, **changes.get(experiment.kind, {})})


def _job(case: Case, experiment: Experiment, folder: str | None) -> Job:
    if case.part:
        check = optional.named(str(case.part.check))
        return check_job(case.evidence, check, case.subject, folder).replace(autopsy=False)
    stage = case.stage or ""
    if experiment.variable in case.masks:
        # Only count. The GPUs behind the mask may be someone else's.
        if case.backend == "cuda":
            return Job(("interpreter", "libcuda"))
        stage = "devices"
    elif stage in ("package", "import"):
        stage = "build"  # An impostor may import and still be no PyTorch.
    job = torch_job(case.evidence.plan, stage)
    device = "cpu" if stage == "build" else job.device
    return job.replace(device=device, elsewhere=experiment.kind == "folder", autopsy=False)


def _result(case: Case, experiment: Experiment, worker: Worker) -> Experiment:
    assert worker.run
    seen = assemble(case.evidence.target, case.evidence.plan, WorkerOutput.of(worker))
    count = len(seen.libcuda.gpus) if seen.libcuda.init is not None else seen.torch.count
    if worker.run.ending in ("timeout", "interrupted"):
        return experiment
    if experiment.variable in case.masks:
        return replace(experiment, cured=None if count is None else count > 0, count=count)
    if case.part:
        from kernodeck._check.check_results import result_of

        part = check_part(WorkerOutput.of(worker), str(case.part.check), subject=case.subject)
        return replace(experiment, cured=result_of(part, [case]).outcome.status != "failed")
    stop, stages = first_failure(seen), worker.job.stages
    return replace(experiment, cured=stop is None or stop.stage not in stages)
