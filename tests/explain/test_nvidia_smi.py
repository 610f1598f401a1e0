"""`explain` reads the health in `nvidia-smi -q`. These texts are constructed."""

import pytest

import kernodeck
from kernodeck._logs.smi_query import Finder
from tests.explain.support import traceback

TEXT = """\
GPU 00000000:{bus}:00.0
    Product Name                          : NVIDIA H100 80GB HBM3
    GPU UUID                              : GPU-{bus}
    GPU Recovery Action                   : {recovery}
    Clocks Event Reasons
        Idle                              : Not Active
        HW Slowdown                       : {hot}
            HW Thermal Slowdown           : {hot}
    ECC Errors
        Volatile
            SRAM Uncorrectable Parity     : 0
            DRAM Uncorrectable            : {errors}
        Aggregate
            DRAM Uncorrectable            : 12
    Remapped Rows
        Pending                           : No
        Remapping Failure Occurred        : {failed}
    GPU Power Readings
        Current Power Limit               : {limit} W
        Default Power Limit               : 700.00 W
    Module Power Readings
        Current Power Limit               : 100.00 W
    Fabric
        Health
            Incorrect Configuration       : {fabric}

"""
XML = """\
<gpu id="00000000:{bus}:00.0">
  <uuid>GPU-{bus}</uuid>
  <gpu_recovery_action>{recovery}</gpu_recovery_action>
  <clocks_event_reasons>
    <clocks_event_reason_hw_thermal_slowdown>{hot}</clocks_event_reason_hw_thermal_slowdown>
  </clocks_event_reasons>
  <ecc_errors>
    <volatile><dram_uncorrectable>{errors}</dram_uncorrectable></volatile>
    <aggregate><dram_uncorrectable>12</dram_uncorrectable></aggregate>
  </ecc_errors>
  <remapped_rows><remapped_row_failure>{failed}</remapped_row_failure></remapped_rows>
  <gpu_power_readings>
    <current_power_limit>{limit} W</current_power_limit>
    <default_power_limit>700.00 W</default_power_limit>
  </gpu_power_readings>
  <fabric><health><incorrect_configuration>{fabric}</incorrect_configuration></health></fabric>
</gpu>
"""
SOUND = {"recovery": "None", "hot": "Not Active", "errors": 0, "failed": "No", "limit": "700.00"}
FORMS = {
    "plain": lambda line: line,
    "crlf": lambda line: line + "\r",
    "without indentation": str.strip,
    "with times": lambda line: f"2026-12-31T10:00:01Z {line}",
    "beside another task": lambda line: f"0: {line}\n1: Remapped Rows",
}


def query(template=TEXT, **faults):
    """Two GPUs, of which the first has the faults."""
    sound = {**SOUND, "fabric": "None"}
    return template.format(bus="CA", **{**sound, **faults}) + template.format(bus="CB", **sound)


def found(text):
    return [(finding.code, finding.severity) for finding in kernodeck.explain(text).findings]


@pytest.mark.parametrize("template", [TEXT, XML], ids=["text", "xml"])
@pytest.mark.parametrize(
    ("key", "value", "code", "severity"),
    [
        ("recovery", "Reset", "gpu_needs_reset", "error"),
        ("recovery", "Drain and Reset", "gpu_needs_reset", "error"),
        ("errors", "3", "ecc_error", "error"),
        ("failed", "Yes", "memory_failing", "error"),
        ("fabric", "Insufficient NVLinks", "nvlink_down", "error"),
        ("hot", "Active", "gpu_throttled", "warning"),
        ("limit", "400.00", "gpu_throttled", "warning"),
    ],
)
def test_each_fault_with_its_card_and_its_line(template, key, value, code, severity):
    text = query(template, **{key: value})
    (finding,) = kernodeck.explain(text).findings
    assert (finding.code, finding.severity) == (code, severity)
    assert "GPU 0000:ca:00.0 " in finding.summary
    assert value in text.splitlines()[finding.line - 1]
    assert ("-i 0000:ca:00.0" in finding.fix) == (code == "gpu_needs_reset")


@pytest.mark.parametrize("template", [TEXT, XML], ids=["text", "xml"])
@pytest.mark.parametrize("form", FORMS)
def test_as_it_stands_in_logs_and_pastes(template, form):
    def saved(text):
        return "".join(FORMS[form](line) + "\n" for line in text.splitlines())

    assert found(saved(query(template))) == []
    assert found(saved(query(template, errors=1))) == [("ecc_error", "error")]


def test_lines_that_end_in_a_carriage_return():
    assert found(query(failed="Yes").replace("\n", "\r")) == [("memory_failing", "error")]


def test_xml_on_one_line_or_cut_short():
    text = query(XML, recovery="Reset")
    for damaged in (text.replace("\n", ""), text[:200]):
        assert found(damaged) == [("gpu_needs_reset", "error")]


def test_the_power_limits_of_driver_610():
    text = query(limit="400.00").replace(
        "GPU Power Readings", "GPU Power Readings\n GPU Ceiling Power Limit"
    )
    assert found(text) == [("gpu_throttled", "warning")]


def test_the_last_answer_holds():
    assert found(query(recovery="Reset") + query()) == []


def test_it_explains_a_cuda_error_and_displaces_no_other():
    work = "".join(f"step {n} loss 0.{n}\n" for n in range(2000))
    before = work + query(failed="Yes") + work
    failed = traceback("RuntimeError: CUDA error: unspecified launch failure")
    assert found(before + failed)[0] == ("memory_failing", "error")
    assert found(before + traceback("NameError: name 'x' is not defined"))[0][0] == "program_failed"


@pytest.mark.parametrize("size", [101, 1000, 70_000])
def test_wherever_the_chunks_end(size):
    text = ("x" * 999 + "\n") * 70 + query() + ("y" * 999 + "\n") * 140 + query(XML)
    finder = Finder()
    chunks = (text[at : at + size] for at in range(0, len(text), size))
    assert "".join(finder.passing(chunks)) == text
    assert [(one.line, len(one.values())) for one in finder.sections] == [
        (71, 15),
        (97, 15),
        (263, 9),
        (280, 9),
    ]
