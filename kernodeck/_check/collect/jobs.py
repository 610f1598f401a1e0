"""What each kind of worker is asked to do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kernodeck._check.collect import probe_table
from kernodeck._check.collect.probe_table import Probe
from kernodeck._model import limits
from kernodeck._model.plan import COMPUTE_STAGES, IMPORT_STAGES, Plan
from probe_worker.protocol import Job

if TYPE_CHECKING:
    from kernodeck._check.optional._declaration import Check
    from kernodeck._model.evidence import Evidence


def torch_job(plan: Plan, until: str | None = None) -> Job:
    stages = plan.stages[: plan.stages.index(until) + 1] if until else plan.stages
    return _for_plan(plan, stages).replace(autopsy=True)


def on_each_gpu(job: Job) -> Job:
    """The same job, with all that follows the import done in a process for each GPU."""
    common = [stage for stage in job.stages if stage in IMPORT_STAGES]
    return job.replace(stages=(*common, "isolate"), per_gpu_stages=job.stages[len(common) :])


def main_job(plan: Plan) -> Job:
    job = on_each_gpu(torch_job(plan)) if plan.all_devices or plan.burn else torch_job(plan)
    return _with_second_stage(_with_burn(job, plan) if plan.burn else job, "environment")


def _with_burn(job: Job, plan: Plan) -> Job:
    """Each GPU is looked at before it gets a context, and burnt once the core stages have run."""
    starting = [stage for stage in job.per_gpu_stages if stage not in COMPUTE_STAGES]
    return job.replace(
        stages=(*job.stages, "links"),
        per_gpu_stages=(*starting, "look", *COMPUTE_STAGES, "burn"),
        dispensable=("look",),
        probes={
            "look": "burn.one_gpu.look",
            "burn": "burn.one_gpu.burn",
            "links": "burn.links.probe",
        },
        options=vars(plan.burn),
        silence_s=plan.timeout,
    )


def with_inline_survey(job: Job, plan: Plan) -> Job:
    """For a node that is reached only once: the machine's probes come first, in the same worker."""
    probes = probe_table.probes_for(plan)
    groups = probe_table.grouped(probes)
    limit_s = limits.SENSORS_S if "hardware" in plan.checks else limits.MACHINE_PROBE_S
    return _with_second_stage(job, "survey").replace(
        survey={group: [probe.name for probe in members] for group, members in groups.items()},
        probes={**job.probes, **_paths(probes)},
        options={**job.options, "survey_limit_s": limit_s},
    )


def survey_job(plan: Plan, probes: Sequence[Probe]) -> Job:
    """`interpreter` says which machine the probes ran on."""
    names = [probe.name for probe in probes]
    job = _for_plan(plan, ("interpreter", *names))
    return job.replace(dispensable=names, probes=_paths(probes))


def check_job(
    evidence: "Evidence", check: "Check[Any]", subject: str | None, folder: str | None
) -> Job:
    from kernodeck import _knowledge  # The first worker starts without it.

    # The count comes with the job: asking the driver would keep the probe from forking.
    options = {"subject": subject, "device_count": evidence.torch.count, "folder": folder}
    options["lazy"] = _knowledge.read("libraries.toml")["lazy"].get(subject, ())
    stages, probes = (*IMPORT_STAGES, check.name), {check.name: check.probe}
    return torch_job(evidence.plan).replace(stages=stages, probes=probes, options=options)


def _for_plan(plan: Plan, stages: Sequence[str]) -> Job:
    options = {"spare_exclusive": plan.spare_exclusive}
    return Job(
        stages, options, device=plan.device, device_index=plan.device_index, quick=plan.quick
    )


def _with_second_stage(job: Job, stage: str) -> Job:
    """Add a stage that only gathers facts, and so may fail."""
    first, *rest = job.stages
    return job.replace(stages=(first, stage, *rest), dispensable=(*job.dispensable, stage))


def _paths(probes: Sequence[Probe]) -> dict[str, str]:
    return {probe.name: probe.path for probe in probes if probe.path}
