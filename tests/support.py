"""What the tests share. Every report that passes through here is held against the schema."""

import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import psutil
import pytest

import kernodeck
from fixtures.environments import RECIPES, python_of

ROOT = Path(__file__).parents[1]
KERNODECK = str(Path(sys.executable).with_name("kernodeck"))
PROGRAMS = ROOT / "fixtures" / "programs"
FAKE_TORCH = str(ROOT / "fixtures" / "fake_torch")
TORCH_PYTHON = str(python_of("cuda"))
STAGES = "interpreter package import build driver devices allocate matmul gradient synchronize"

simulator = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="the simulator needs Linux on x86-64",
)
linux = pytest.mark.skipif(sys.platform != "linux", reason="this needs Linux")
without_a_real_gpu = pytest.mark.skipif(
    os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd"),
    reason="this machine's own GPU would show through",
)


def _closed(schema):
    """The published schema lets later releases add keys. This release must have no others."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: _closed(value) for key, value in schema.items()}
    return {**inner, "additionalProperties": False} if "properties" in schema else inner


SCHEMA = _closed(kernodeck.report_schema())


def valid(data, part=None):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    (validator.evolve(schema=SCHEMA["$defs"][part]) if part else validator).validate(data)
    if part is None:
        assert [stage["name"] for stage in data["stages"][:10]] == STAGES.split()
        assert (data["status"] == "ok") == (data["exit_code"] == 0)
        if data["status"] != "ok":
            assert data["findings"][0]["code"] == data["code"]
            assert data["findings"][0]["fix"]
    return data


def run(*arguments, env=None, **options):
    # `make test-gpu` installs nothing, so there may be no script.
    program = [KERNODECK] if os.path.exists(KERNODECK) else [sys.executable, "-m", "kernodeck"]
    return subprocess.run(
        [*program, *map(str, arguments)],
        env={**os.environ, "SHELL": "/bin/bash", **(env or {})},
        **{"capture_output": True, "text": True, "timeout": 150, **options},
    )


def report_of(*arguments, **options):
    """The JSON report of the real command."""
    result = run(*arguments, "--json", **options)
    assert result.stderr == ""
    data = valid(json.loads(result.stdout))
    assert result.returncode == data["exit_code"]
    return data


def watch(*argv, options=(), python=TORCH_PYTHON, **more):
    """The JSON report of `kernodeck run`, with the program's output and the findings' codes."""
    result = run("run", "--python", python, "--json", *options, "--", *argv, **more)
    report = valid(json.loads(result.stdout), "run")
    assert result.returncode == report["exit_code"]
    return {**report, "output": result.stderr, "codes": [f["code"] for f in report["findings"]]}


def skip_if_it_needs_an_absent_environment(words):
    for name in RECIPES:
        python = python_of(name)
        if str(python.parents[1]) in str(words) and not python.exists():
            pytest.skip(f".targets/{name} is not built")


def check(*arguments, **options):
    skip_if_it_needs_an_absent_environment(arguments)
    report = kernodeck.check(*arguments, **options)
    valid(report.to_dict(details=True))
    return report


def fake(backend="cpu", **points):
    """Variables for the stand-in torch. `import_="..."` runs that code during its import."""
    at = {f"FAKE_AT_{name.strip('_').upper()}": code for name, code in points.items()}
    return {"PYTHONPATH": FAKE_TORCH, "FAKE_BACKEND": backend, **at}


def check_fake(backend="cpu", *, timeout=None, via=None, env=None, **points):
    device = "cpu" if backend == "cpu" else "gpu"
    return check(
        device=device, env={**fake(backend, **points), **(env or {})}, timeout=timeout, via=via
    )


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def eventually(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < end:
        time.sleep(0.02)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def codes(report):
    return [finding.code for finding in report.findings]
