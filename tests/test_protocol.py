"""The protocol, the strict loading that the tests add to it, and evidence of the first release."""

import json
import sys
from dataclasses import dataclass

import pytest

from kernodeck._check.collect import probe_table
from kernodeck._check.collect.jobs import main_job, with_inline_survey
from kernodeck._model.evidence import Evidence
from kernodeck._model.loading import load
from kernodeck._model.plan import Burn, Plan, Target
from kernodeck._model.report import to_data
from kernodeck._reports.migrations import details_of
from kernodeck._supervise import Supervisor
from probe_worker import main, protocol
from tests.strict_facts import dropped


def test_a_job_arrives_as_it_was_sent():
    job = with_inline_survey(main_job(Plan(burn=Burn())), Plan())
    arrived, timing = protocol.received(
        json.loads(json.dumps(job.as_sent(float("inf"), None, True)))
    )
    assert json.dumps(vars(arrived)) == json.dumps(vars(job))
    assert (timing.limit_s, timing.sentinel) == (None, True)


@pytest.mark.parametrize("plan", [Plan(quick=True), Plan(burn=Burn(), host_check=True)])
def test_every_stage_of_a_job_has_a_probe(plan):
    job = with_inline_survey(main_job(plan), plan)
    surveyed = [stage for group in job.survey.values() for stage in group]
    assert all(
        callable(main.load(job, stage)) for stage in (*job.stages, *job.per_gpu_stages, *surveyed)
    )


def test_a_job_names_a_probe_of_its_own():
    job = protocol.Job(["mine"], probes={"mine": "stages.interpreter.describe"})
    with Supervisor(60) as supervisor:
        worker = supervisor.start(Target(sys.executable), job)
        supervisor.wait(worker)
    assert (worker.run.passed("mine"), "python" in worker.journal.facts) == (True, True)


@pytest.mark.parametrize(
    ("plan", "now", "names"),
    [
        (Plan(), {}, ""),
        (Plan(), {"found_torch": True}, "host libcuda stack"),
        (Plan(), {"failed": True}, "host libcuda kernel nvml stack"),
        (
            Plan(),
            {"found_torch": True, "variables": {"CUDA_VISIBLE_DEVICES": "1"}},
            "host libcuda kernel nvml stack",
        ),
        (Plan(quick=True), {"found_torch": True}, ""),
        (Plan(quick=True), {"failed": True, "asked_driver": True}, "host kernel nvml stack"),
        (Plan(device="cpu", host_check=True), {"failed": True}, "host smi stack"),
    ],
)
def test_which_probe_is_due(plan, now, names):
    moment = probe_table.Moment(plan, **now)
    due = [probe.name for probe in probe_table.probes_for(plan) if probe.when(moment)]
    assert [name for name in due if name != "hardware"] == names.split()


@dataclass(frozen=True)
class Sample:
    count: int | None = None
    sizes: tuple[int, ...] = ()


@pytest.mark.parametrize(
    ("data", "lost"),
    [
        ({"count": 1, "sizes": [1, 2]}, 0),
        ({"count": None}, 0),
        ({"cuont": 1}, 1),
        ({"count": 1.5}, 1),
        ({"sizes": [1, "2"]}, 1),
    ],
)
def test_a_dropped_fact_is_found(data, lost):
    assert len(dropped(Sample, data)) == lost


def test_the_parts_of_the_first_release_keep_their_keys():
    saved = {
        "lanes": [{"index": 1, "run": {"greeted": True}, "compute": {"loss": 196.0}}],
        "units": [
            {
                "probe": "distributed",
                "subject": None,
                "check": {"values": {"backend": "nccl"}, "skipped": None},
                "passes_without_p2p": True,
            }
        ],
    }
    saved = details_of({"details": {"evidence": saved}})["evidence"]
    evidence = load(Evidence, saved)
    assert (evidence.gpu_parts[0].gpu, evidence.check_parts[0].cured_by_retry) == (1, True)
    assert dropped(Evidence, saved) == []
    assert load(Evidence, to_data(evidence)) == evidence
