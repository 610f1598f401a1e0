"""The JSON dumps of torch's flight recorder, one for each rank. A pickled dump is never opened."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from kernodeck._engine import engine
from kernodeck._logs.files import DUMP_NAME
from kernodeck._model.event import Event
from kernodeck._model.job import Job, JobEvidence
from kernodeck._model.loading import load
from kernodeck._model.process import Identity, Process
from kernodeck._model.report import Finding
from kernodeck._ranks.rank_stacks import ranks_named
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES
from kernodeck._support.errors import UsageError
from probe_worker.watch.flight_recorder import groups_in

MAX_MIB = 64
_LAST_NUMBER = re.compile(r"(\d{1,6})\D*$")


class Dump(NamedTuple):
    process: Process
    is_waiting: bool  # Whether it has a collective that has not finished.


def read(path: str, chunks: Iterator[str]) -> Dump:
    """A dump does not say whose it is. torch puts the rank at the end of the file's name."""
    numbered = DUMP_NAME.search(path) or _LAST_NUMBER.search(os.path.basename(path))
    if not numbered:
        raise UsageError("a flight recorder's dump needs its rank in its name, as in rank3.json")
    text = ""
    for chunk in chunks:
        text += chunk
        if len(text) > MAX_MIB << 20:
            raise UsageError(f"a flight recorder's dump may have at most {MAX_MIB} MiB")
    try:
        return _of_rank(int(numbered[1]), orjson.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise UsageError(f"the flight recorder's dump is damaged or cut short: {error!r}") from None


def _of_rank(rank: int, dump: dict[str, Any]) -> Dump:
    groups = [{**group, "begun_at": ()} for group in groups_in([dump])]
    members = (re.findall(r"\d+", str(one["ranks"])) for one in dump.get("pg_config", {}).values())
    identity = Identity(joined_as=rank, world_size=max(map(len, members), default=0) or None)
    process = load(Process, {"role": "rank", "rank": rank, "groups": groups})
    is_waiting = any(not entry.get("retired") for entry in dump.get("entries", ())) or any(
        int(status["last_enqueued_collective"]) > int(status["last_completed_collective"])
        for status in dump.get("pg_status", {}).values()
    )
    return Dump(replace(process, identity=identity, groups_are_current=True), is_waiting)


def findings_in(dumps: Sequence[Dump]) -> list[Finding]:
    """Dumps of a job that is going well are made at different moments, and so differ too."""
    ranks = {dump.process.rank: dump.process for dump in dumps}
    if len(ranks) < len(dumps):
        raise UsageError("two dumps of the flight recorder are of one rank. Name those of one job")
    evidence = JobEvidence(job=Job(tuple(ranks.values())))
    found = engine.explain(Case(evidence, event=Event("timeout", may_concern_gpu=False)))
    found = [finding for finding in found if finding.layer == "distributed"]
    if any(dump.is_waiting for dump in dumps):
        return found or [_nobody_is_behind(evidence.job)]
    return [finding for finding in found if finding.code == "collective_mismatch"]


def _nobody_is_behind(job: Job) -> Finding:
    timeout, seen = CAUSES["collective_timeout"], len(job.ranks)
    missing = [rank for rank in range(job.world_size or 0) if rank not in job.ranks]
    summary = "The flight recorder shows an unfinished collective, and no rank behind another."
    if missing and len(missing) < seen:
        summary += f" There is no dump of {ranks_named(missing)}. A rank that has died writes none."
        step = "Read the log of the rank that has no dump, and the kernel's log on its node."
        return timeout.finding(summary, step, confidence="unknown")
    step = (
        "Give the dumps of all the ranks together."
        if missing
        else "If the job hung there, test the connections with kernodeck fleet --network."
    )
    return timeout.finding(summary, step, confidence="unknown", severity="warning")
