import asyncio
import dataclasses
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import kernodeck
from tests.support import TORCH_PYTHON, check, check_fake, fake, run, valid


def test_real_torch_in_another_venv_on_the_cpu():
    report = check(TORCH_PYTHON, device="cpu")
    assert isinstance(report, kernodeck.Report)
    assert (report.ok, report.code, report.stage, report.findings) == (
        True,
        "cpu_ok",
        "complete",
        (),
    )
    assert dataclasses.astuple(report.execution) == ("cpu", True, True, 196)
    assert "torch" not in sys.modules


def test_threads_and_a_running_event_loop():
    async def notebook_cell():
        return check_fake()

    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(lambda _: asyncio.run(notebook_cell()), range(12)))
    assert [report.code for report in reports] == ["cpu_ok"] * 12


def test_nothing_is_left_open():
    me = psutil.Process()
    check_fake()
    before = me.num_fds(), set(me.children())
    for report in (check_fake(), check_fake(import_="os.abort()"), check("/no/such/python")):
        assert report.stages
    assert me.num_fds() == before[0]
    assert set(me.children()) <= before[1]


@pytest.mark.parametrize(
    "arguments",
    [
        {"timeout": 4},
        {"timeout": float("nan")},
        {"timeout": "30"},
        {"device": "tpu"},
        {"device_index": -1},
        {"device": "cpu", "device_index": 1},
        {"env": {"A=B": "c"}},
        {"env": {"A": 1}},
        {"via": "ssh 'open"},
        {"python": ""},
        {"checks": ["nothing"]},
        {"imports": [1]},
        {"python": "a\0b"},
    ],
)
def test_bad_arguments_raise_value_error(arguments):
    with pytest.raises(ValueError, match=r"\w+ \w+"):
        kernodeck.check(**arguments)


@pytest.mark.parametrize(
    ("backend", "device", "capability"),
    [("rocm", "cuda:0", "gfx1100"), ("xpu", "xpu:0", None), ("mps", "mps", None)],
)
def test_other_backends(backend, device, capability):
    report = check(device=backend, env=fake(backend))
    assert (report.code, report.pytorch.backend, report.execution.device) == ("ok", backend, device)
    assert (report.devices[0].capability, report.findings) == (capability, ())


def test_work_that_lands_on_the_cpu_is_no_pass():
    report = check_fake("xpu", env={"FAKE_LANDS_ON": "cpu"})
    assert (report.code, report.execution.device) == ("wrong_result", "cpu")
    assert not report.execution.product_verified


def test_a_gpu_is_required_unless_cpu_is_asked_for():
    report = check(env=fake("cpu"))
    assert (report.exit_code, report.stage, report.pytorch.gpu_available) == (5, "build", False)


def test_our_own_bug_is_an_error_report(monkeypatch):
    monkeypatch.setattr("kernodeck._check.build_report.judge", lambda case: 1 / 0)
    report = check_fake()
    assert (report.status, report.code, report.exit_code) == ("error", "internal_error", 1)


def test_a_printed_report_is_the_terminals_text():
    shown = run("--python", sys.executable, env={**fake(), "PYTHONUTF8": "1"}).stdout
    assert f"{check(sys.executable, env=fake())}\n" == shown


def test_explain_takes_an_exception_with_its_causes():
    error = ValueError("the step failed on \x01\x02\x03\x04\udce9" * 9)
    error.__cause__ = RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    found = kernodeck.explain(error)
    assert isinstance(found, kernodeck.Explanation)
    assert (found.source, found.code) == ("log", "out_of_memory")
    assert valid(found.to_dict(), "explanation")["findings"][0]["fix"] == found.findings[0].fix
    assert "[out_of_memory]" in str(found)


def test_explain_takes_a_log_a_code_or_a_saved_report():
    saved = json.dumps(check(device="cpu").to_dict())
    found = map(kernodeck.explain, ("epoch 1 done", "driver_too_old", saved))
    assert [(one.source, one.code) for one in found] == [
        ("log", None),
        ("code", "driver_too_old"),
        ("report", "torch_missing"),
    ]


@pytest.mark.parametrize("subject", ["", None, b"log", ValueError])
def test_explain_refuses_what_is_no_text(subject):
    with pytest.raises(ValueError, match=r"\w+ \w+"):
        kernodeck.explain(subject)
