"""The timeline of one check: the main worker, the machine's probes, and what follows the verdict.

To add a probe of the machine, add a row to `probe_table`. Nothing here needs to change.
"""

from dataclasses import replace

from kernodeck._check.check_results import results_of
from kernodeck._check.collect import experiments, optional_checks
from kernodeck._check.collect.assemble import assemble
from kernodeck._check.collect.probe_table import Moment
from kernodeck._check.collect.survey import Survey, Surveys
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._check.parts import gpu_cases
from kernodeck._gpu.usable_gpus import spared_gpus
from kernodeck._model import limits
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Neighbour
from kernodeck._model.plan import Plan
from kernodeck._packages import dependents
from kernodeck._supervise import Supervisor, Worker

NEIGHBOURS_S = 1.0


def gather(
    supervisor: Supervisor, main: Worker, survey: Survey, surveys: Surveys | None
) -> Evidence:
    """`surveys` is None for a check on its own."""
    target, plan = survey.target, survey.plan

    def main_has_ended() -> bool:
        is_importing = main.run is None and not plan.quick and not main.journal.reached("build")
        survey.start_due(_moment(supervisor, main, plan), in_turn=is_importing)
        return main.run is not None

    def evidence() -> Evidence:
        return assemble(target, plan, WorkerOutput.of(main), survey.outputs())

    # 1. The main worker runs its stages. The machine's probes start as they fall due.
    supervisor.wait_until(lambda: main_has_ended() or survey.has_ended("stack"))
    if main.run is None:
        list(dependents.unmet(evidence()))  # Parse the requirements while torch still imports.
    supervisor.wait_until(main_has_ended)

    # 2. A failure makes more of the probes due. A target with no torch shares them with others.
    so_far = evidence()
    stages = [case.stage for case in gpu_cases(so_far) if case.stage]
    now = _moment(supervisor, main, plan)._replace(
        failed=bool(stages) and stages[0] != "interpreter"
    )
    shared = surveys if now.failed and not now.found_torch else None
    if shared is not None:
        survey.borrow(shared)
    survey.start_due(now)
    neighbours = _neighbours(supervisor, so_far, stages) if surveys is None else ()
    survey.wait(failed=bool(stages))
    if shared is not None:
        survey.lend(shared)

    # 3. After a failure, experiments look for its cause.
    if stages:
        supervisor.wait_until_gone(main)  # Only then is it known whether it can be killed.
        cases = gpu_cases(evidence())
        # A setting would have stopped every GPU.
        tried = experiments.run(supervisor, cases[0]) if len(stages) == len(cases) else []
        return replace(evidence(), experiments=tuple(tried), neighbours=neighbours)

    # 4. After a pass come the optional checks that need torch.
    if not (plan.checks or plan.imports or plan.burn) or spared_gpus(so_far):
        return evidence()
    supervisor.wait_until_gone(main)  # On an exclusive GPU, the next worker needs its place.
    done = optional_checks.run(supervisor, gpu_cases(evidence()))

    def with_checks() -> Evidence:
        latest = evidence()
        return replace(latest, check_parts=(*latest.check_parts, *done))

    # 5. Heavier work can bring out a fault of the hardware, which the kernel log would then name.
    so_far = with_checks()
    if any(r.case.stage and r.check.needs_torch for r in results_of(so_far, gpu_cases(so_far))):
        survey.read_again()
        return with_checks()
    return so_far


def _moment(supervisor: Supervisor, main: Worker, plan: Plan) -> Moment:
    journal = main.journal
    at_the_driver = main.run is None and journal.reached("driver", "isolate")
    return Moment(
        plan,
        found_torch=journal.reached("import", "build"),
        variables=journal.facts.get("python", {}).get("variables", {}),
        asked_driver="libcuda" in journal.facts,
        driver_is_late=at_the_driver and supervisor.remaining_s < limits.MACHINE_PROBE_S,
    )


def _neighbours(
    supervisor: Supervisor, evidence: Evidence, failed_stages: list[str]
) -> tuple[Neighbour, ...]:
    """Other environments that have torch, if this one has none or one for the CPU only."""
    cpu_build = failed_stages[:1] == ["build"] and evidence.torch.backend == "cpu"
    if evidence.target.via or not (cpu_build or evidence.package.found is False):
        return ()
    from kernodeck._discovery.neighbours import with_torch

    limit_s = min(NEIGHBOURS_S, supervisor.remaining_s)
    return with_torch(evidence.python.prefix, evidence.target.cwd, limit_s)
