"""What stands around an error in a log changes no verdict, for any example."""

import json
import textwrap
from functools import cache

import pytest

from kernodeck._rules.cause import Tier
from tests.explain.examples import EXAMPLES, FIRST_EXAMPLES
from tests.explain.support import OOM, findings_in, first_of, steps, traceback

MEGABYTE = steps(42_000)
SURVIVED = {
    "line": "batch 64: CUDA out of memory, halving the batch\n",
    "import": "No module named 'torchaudio'\n",
    "traceback": traceback(OOM) + "Retrying with a smaller batch\n",
}


def prefixed(prefix):
    return lambda log: textwrap.indent(log, prefix, lambda line: True)


SURROUNDINGS = {
    "survived errors": lambda log: "".join(SURVIVED.values()) + steps(50) + log,
    "closing echo": lambda log: f"{log}\n\nJob finished at Thu Dec 31 10:00:01 UTC 2026\n",
    "pip lines": lambda log: (
        f"Requirement already satisfied: gradio\nCollecting pyinotify\n\n{log}"
    ),
    "airflow": prefixed("[2026-12-31, 10:00:01 UTC] {pod_manager.py:471} INFO - [base] "),
    "ray": prefixed("\x1b[36m(RayTrainWorker pid=812, ip=10.0.0.2)\x1b[0m "),
    "slurm": prefixed(" 3: "),
    "kubectl": prefixed("[pod/train-0/pytorch] 2026-12-31T10:00:01.123456789Z "),
    "journald": prefixed("Dec 31 10:00:01 gpu7 python[812]: "),
    "cloudwatch": lambda log: (
        "timestamp,message\n"
        + "".join(
            '1767175201123,"{}"\n'.format(line.replace('"', '""')) for line in log.splitlines()
        )
    ),
    "json lines": lambda log: "".join(
        json.dumps({"MESSAGE": line}) + "\n" for line in log.splitlines()
    ),
    "powershell": lambda log: "python : " + log.replace("\n", f"\n{POWERSHELLS_OWN}", 1),
}
POWERSHELLS_OWN = (
    "At line:1 char:1\n+ python train.py 2>&1\n+ ~~~~~~~~~~~~~~~~~~~~\n"
    "    + CategoryInfo          : NotSpecified: (:String) [], RemoteException\n"
    "    + FullyQualifiedErrorId : NativeCommandError\n"
)


@cache
def verdict_of(name):
    return verdict(EXAMPLES[name])


def verdict(log):
    found = first_of(log)
    return found and (found.code, found.severity)


def changed_by(surrounding, examples):
    """Where the example is no error, survived errors may stand before it, as further warnings."""
    changed = {}
    for name, log in examples.items():
        found = [(f.code, f.severity) for f in findings_in(SURROUNDINGS[surrounding](log))]
        has_errors = any(severity == "error" for _, severity in (*found, verdict_of(name)))
        may_be_later = surrounding == "survived errors" and not has_errors
        if verdict_of(name) not in (found if may_be_later else found[:1]):
            changed[name] = found
    return changed


@pytest.mark.rig
@pytest.mark.parametrize("surrounding", list(SURROUNDINGS)[:4])
def test_surroundings_change_no_verdict_of_a_first_example(surrounding):
    assert changed_by(surrounding, FIRST_EXAMPLES) == {}


@pytest.mark.rig
@pytest.mark.long
@pytest.mark.parametrize("surrounding", SURROUNDINGS)
def test_surroundings_change_no_verdict_of_any_example(surrounding):
    assert changed_by(surrounding, EXAMPLES) == {}


@pytest.mark.rig
@pytest.mark.long
def test_a_megabyte_of_steps_before_it_changes_no_verdict():
    found = {name: verdict(MEGABYTE + log) for name, log in EXAMPLES.items()}
    assert {name: v for name, v in found.items() if v != verdict_of(name)} == {}


@pytest.mark.rig
@pytest.mark.long
def test_between_two_megabytes_of_steps_it_is_a_warning_at_most_and_keeps_its_code():
    changed = {}
    for name, log in EXAMPLES.items():
        alone, found = first_of(log), verdict(f"{MEGABYTE}{log}\n{MEGABYTE}")
        allowed = [(alone.code, "note" if alone.severity == "note" else "warning")]
        if alone._tier >= Tier.UNKNOWN:  # What names no cause is not worth a warning.
            allowed.append(None)
        if found not in allowed:
            changed[name] = found
    assert changed == {}
