"""Which workers a check starts, and when."""

import os
from dataclasses import replace

from kernodeck._model.loading import load
from kernodeck._model.plan import DRIVER_STAGES, STAGES, Plan, Target
from kernodeck._supervise import Job, Supervisor, Worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernodeck._model.evidence import Evidence, Experiment

SIDE_LIMIT_S = 3.0  # For nvidia-smi, for NVML, and for the survey once torch has failed.
PASSED_GRACE_S = 0.3  # A passing check waits no longer for facts that only add remarks.
STARTUP_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "LD_PRELOAD")


def torch_job(plan: Plan, until: str = STAGES[-1]) -> Job:
    stages = plan.stages[: plan.stages.index(until) + 1]
    return Job(stages, {"device": plan.device, "device_index": plan.device_index}, autopsy=True)


def side_job(*probes: str) -> Job:
    """Probes that need no torch. `interpreter` says which machine they ran on."""
    return Job(("interpreter", *probes), keep_going=True)


class Gathering:
    def __init__(self, supervisor: Supervisor, target: Target, plan: Plan) -> None:
        self._supervisor, self._target, self._plan = supervisor, target, plan
        self._wants_gpu = plan.device != "cpu"
        self._sides: dict[tuple[str, ...], Worker] = {}
        self._experiments: list[Experiment] = []
        self.main = supervisor.start(target, torch_job(plan))

    def complete(self) -> None:
        from kernodeck._check import experiments
        from kernodeck._diagnose.case import Case

        supervisor, main = self._supervisor, self.main
        # A program that is not Python, or a wrapper that fails, need not be started twice.
        supervisor.wait_until(lambda: main.journal.greeted or main.run is not None)
        if main.journal.greeted:
            self._start("environment", "host", *["libcuda"] * self._wants_gpu, limit_s=float("inf"))
            if self._plan.host_check:
                self._start("smi")
        supervisor.wait_until(lambda: main.run is not None or self._needs_nvml())
        if main.run is None:
            self._ask_kernel_and_nvml()
        supervisor.wait(main)
        failed = Case(self.evidence()).stage
        if failed not in (None, "interpreter"):
            self._ask_kernel_and_nvml()
        supervisor.wait(*self._sides.values(), limit_s=SIDE_LIMIT_S if failed else PASSED_GRACE_S)
        if smi := self._sides.get(("smi",)):
            supervisor.wait(smi)
        if failed:
            self._experiments = experiments.run(supervisor, Case(self.evidence()))

    def _needs_nvml(self) -> bool:
        """Before a hang uses up the time, or to see whether a mask means what the user thinks."""
        variables = self.main.journal.facts.get("python", {}).get("variables", {})
        by_index = str(variables.get("CUDA_VISIBLE_DEVICES", ""))[:1].isdigit()
        in_driver = any(stage.name in DRIVER_STAGES for stage in self.main.journal.stages)
        return by_index or (in_driver and self._supervisor.remaining_s < SIDE_LIMIT_S)

    def _ask_kernel_and_nvml(self) -> None:
        if self._wants_gpu:
            self._start("kernel", "nvml")

    def _start(self, *probes: str, limit_s: float = SIDE_LIMIT_S) -> None:
        if probes not in self._sides and self._supervisor.remaining_s > 0:
            self._sides[probes] = self._supervisor.start(self._target, side_job(*probes), limit_s)

    def evidence(self) -> "Evidence":
        from kernodeck._check.shell import current_shell
        from kernodeck._model.evidence import Evidence

        facts = dict(self.main.journal.facts)
        facts.setdefault("python", {"variables": self._startup_variables()})
        states: dict[str, str] = {}
        for probes, worker in self._sides.items():
            seen = worker.journal.facts
            # A wrapper such as srun can put each worker on another machine.
            if seen.get("python", {}).get("node") == facts["python"].get("node"):
                facts = {**seen, **facts}
            states |= {probe: state for probe in probes if (state := _state(worker, probe))}
        if self._plan.host_check:
            facts.setdefault(
                "smi", {"status": "timeout" if states.get("smi") == "timeout" else "failed"}
            )
        return replace(
            load(Evidence, {**facts, "probes": states}),
            target=self._target,
            plan=self._plan,
            shell=current_shell(),
            run=self.main.run,
            experiments=tuple(self._experiments),
        )

    def _startup_variables(self) -> dict[str, str | None]:
        """What a worker would have told of, had it started."""
        given = {**({} if self._target.via else os.environ), **self._target.env}
        return {name: given.get(name) for name in STARTUP_VARIABLES}


def _state(worker: Worker, probe: str) -> str | None:
    """None if an earlier probe kept this one from being tried."""
    stage = next((stage for stage in worker.journal.stages if stage.name == probe), None)
    if stage and stage.ended:
        return "ok" if stage.passed else "failed"
    if stage is None and worker.journal.greeted:
        return None
    return "failed" if worker.run and worker.run.ending in ("died", "not_started") else "timeout"
