"""Machines for these tests: simulated ones, checked without torch, and recorded ones."""

from fixtures import simgpu
from kernodeck._check.build_report import diagnose
from kernodeck._model.plan import STAGES
from kernodeck._rules.first_failure import EXPECTED
from tests.diagnose.recorded import card, driver, evidence
from tests.support import TORCH_PYTHON, check, valid


def simulated(readings="", scenario="healthy", env=None, all_devices=False, **settings):
    if readings:
        settings["HEALTH"] = readings
    env = {**simgpu.variables(scenario, **settings), **(env or {})}
    return check(TORCH_PYTHON, quick=True, checks=["hardware"], env=env, all_devices=all_devices)


def one_each(readings):
    """SIMGPU_HEALTH for a machine on which GPU n has the nth of these readings."""
    return ",".join(text.replace("=", f"@{n}=") for n, text in enumerate(readings) if text)


def recorded(*gpus, log=(), age_s=60, bus=(), unlisted=(), plan=None, **sections):
    """The report of a full check that passed, and whose GPUs said this of themselves."""
    named = [{**card(address=f"0000:{n + 1:02x}:00.0"), "index": n} for n in range(len(gpus))]
    values = {
        "gpus": [
            {"temperature_c": 40, **{k: v for k, v in own.items() if k != "capability"}, **gpu}
            for own, gpu in zip(named, gpus, strict=True)
        ],
        "bus": bus,
        "log": [{"age_s": age_s, "text": line} for line in log],
    }
    values["gpus"] += unlisted  # Those that only NVML counts.
    read = {"greeted": True, "stages": [{"name": "hardware", "ended": True}]}
    facts = {
        "run": {"stages": [{"name": name, "ended": True} for name in STAGES]},
        "compute": EXPECTED["gradient"],
        "plan": {"checks": ["hardware"]} if plan is None else plan,
        "libcuda": driver(gpus=named),
        "check_parts": [{"check": "hardware", "run": read, "measured": {"values": values}}],
    }
    report = diagnose(evidence("interpreter", **{**facts, **sections}))
    valid(report.to_dict(details=True))
    return report


def raised(report):
    return [(f.code, f.severity) for f in report.findings if f.severity != "note"]


def stage_of(report):
    return next(stage for stage in report.stages if stage.name == "hardware")
