"""Evidence of a failed check, put together from a host tree and a few stated facts."""

from fixtures.hosts import NOW_S
from kernodeck._check.build_report import diagnose
from kernodeck._model.evidence import Evidence
from kernodeck._model.loading import load
from kernodeck._model.plan import STAGES
from kernodeck._model.report import to_data
from kernodeck._rules.first_failure import EXPECTED
from probe_worker.machine import host as host_probe
from probe_worker.machine import linux_kernel as kernel_probe
from tests.support import valid

NO_DRIVER = "RuntimeError: Found no NVIDIA driver on your system."
NO_GPUS = "RuntimeError: No CUDA GPUs are available"
CU130 = {
    "version": "2.14.1+cu130",
    "cuda": "13.0",
    "backend": "cuda",
    "archs": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"],
}
CPU = {"version": "2.14.1+cpu", "cuda": None, "backend": "cpu", "archs": []}
ROCM = {
    "version": "2.14.1+rocm7.2",
    "cuda": None,
    "backend": "rocm",
    "archs": ["gfx1030", "gfx1100"],
}


def cuda_error(number):
    return f"RuntimeError: ... that might have already set an error? Error {number}: translated"


def card(capability="8.6", **more):
    return {"name": "Card", "capability": capability, "address": "0000:01:00.0", **more}


def driver(cuda="13.0", capability="8.6", **more):
    return {"loaded": True, "cuda": cuda, "init": 0, "gpus": [card(capability)], **more}


def evidence(stage, message=None, tree=None, **sections):
    """`message` is what the stage raised. Without one, the probe stopped on its own facts."""
    error = {"type": "RuntimeError", "message": message} if message else {"type": "Stop"}
    passed = [{"name": name, "ended": True} for name in STAGES[: STAGES.index(stage)]]
    data = {
        "run": {
            "greeted": True,
            "stages": [*passed, {"name": stage, "ended": True, "error": error}],
        },
        "python": {"version": "3.11.7", "system": "Linux", "machine": "x86_64", "user": "sam"},
        "package": {
            "found": True,
            "compiled": True,
            "origin": "/v/site-packages/torch/__init__.py",
        },
        "torch": {"imported": True, **CU130},
        "compute": {"device": "cuda:0", **EXPECTED["allocate"], **EXPECTED["matmul"]},
        "host": host_probe.linux(str(tree.root)) if tree else {},
        "kernel": kernel_probe.linux(str(tree.root), NOW_S) if tree else {},
    }
    for name, value in sections.items():
        data[name] = {**data.get(name, {}), **value} if isinstance(value, dict) else value
    return load(Evidence, data)


def findings(*arguments, **sections):
    found = evidence(*arguments, **sections)
    report = diagnose(found)
    valid(report.to_dict(details=True))
    assert load(Evidence, to_data(found)) == found
    return report.findings


def cause(*arguments, **sections):
    return findings(*arguments, **sections)[0]


def cause_in_check(probe, message, values):
    """The first finding when the small computation has passed and an optional check has run."""
    passed = {"greeted": True, "stages": [{"name": name, "ended": True} for name in STAGES]}
    stage = {"name": probe, "ended": True, "error": message and {"message": message}}
    part = {
        "check": probe,
        "run": {"greeted": True, "stages": [stage]},
        "measured": {"values": values},
    }
    sections = {"run": passed, "compute": EXPECTED["gradient"], "plan": {"checks": [probe]}}
    return cause("interpreter", check_parts=[part], **sections)
