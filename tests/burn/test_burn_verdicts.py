"""What a burn makes of stated figures, and its text."""

import json

import pytest

from kernodeck._check.build_report import diagnose
from kernodeck._commands.fleet import render as fleet_render
from kernodeck._fleet import burns
from kernodeck._fleet.summary import Fleet, groups_of
from kernodeck._formats import burn_text
from kernodeck._formats.text import Style
from kernodeck._model.evidence import Evidence
from kernodeck._model.loading import load
from kernodeck._model.plan import STAGES
from kernodeck._reports.burn_changes import burn_changes
from kernodeck._rules.first_failure import EXPECTED
from tests.diagnose.recorded import CU130
from tests.support import codes, run, valid

H100 = "NVIDIA H100 80GB HBM3"
COMPUTED = {
    "device": "cuda:0",
    **EXPECTED["allocate"],
    **EXPECTED["matmul"],
    **EXPECTED["gradient"],
}


def ran(*stages):
    return {"greeted": True, "stages": [{"name": name, "ended": True} for name in stages]}


def gpu(name=H100, tflops=700.0, celsius=70, limits=((),) * 8, **values):
    samples = [
        {
            "seconds": 7.5 * (n + 1),
            "tflops": tflops,
            "temperature_c": celsius,
            "power_w": 650.0,
            "clock_limits": now,
        }
        for n, now in enumerate(limits)
    ]
    sound = {
        "dtype": "bfloat16",
        "size": 8192,
        "products": 38000,
        "wrong_products": 0,
        "cpu_error": 0.001,
        "memory_tested_mib": 72000,
        "wrong_words": 0,
        "memory_gb_s": 3000.0,
        "to_gpu_gb_s": 52.0,
        "to_host_gb_s": 51.0,
        "host_copy": True,
        "before": {},
        "under_load": {},
        "after": {"vendor": "nvidia"},
    }
    return name, {**sound, "samples": samples, **values}


def report(*gpus):
    for index, (_, values) in enumerate(gpus):
        values["after"] = values["after"] and {**values["after"], "index": index}
    links = {"check": "links", "run": ran("links"), "measured": {"skipped": "one_gpu"}}
    if len(gpus) > 1:
        copy = {"source": 0, "destination": 1, "gb_s": 370.0, "right": True}
        links["measured"] = {
            "values": {
                "copies": [copy],
                "has_nccl": True,
                "all_reduce": True,
                "all_reduce_gb_s": 410,
            }
        }
    data = {
        "plan": {"all_devices": True, "burn": {}},
        "run": ran(*STAGES[:4]),
        "torch": {"imported": True, **CU130},
        "gpu_parts": [
            {
                "gpu": n,
                "run": ran(*STAGES[4:]),
                "torch": {"gpus": [{"name": name}]},
                "compute": COMPUTED,
            }
            for n, (name, _) in enumerate(gpus)
        ],
        "check_parts": [
            *(
                {"gpu": n, "check": "burn", "run": ran("burn"), "measured": {"values": values}}
                for n, (_, values) in enumerate(gpus)
            ),
            links,
        ],
    }
    found = diagnose(load(Evidence, data))
    valid(found.to_dict(details=True))
    return found


@pytest.mark.parametrize(
    ("gpus", "slow"),
    [
        ([gpu(), gpu(tflops=665), gpu(tflops=720)], []),
        ([gpu(), gpu(tflops=600), gpu()], [1]),
        ([gpu(), gpu(tflops=600)], [1]),
        ([gpu(), gpu(), gpu(), gpu(tflops=800)], []),  # One lucky card makes no other slow.
        ([gpu(), gpu(memory_gb_s=2000.0)], [1]),
        ([gpu(), gpu("NVIDIA H100 PCIe", 450, memory_gb_s=1800.0)], []),
        ([gpu(), gpu(tflops=600, size=4096)], []),
        ([gpu(), gpu(tflops=300, in_use=True)], []),
        ([gpu(tflops=5, size=256), gpu(tflops=3, size=256)], []),  # That times the CPU.
    ],
)
def test_a_gpu_against_its_siblings(gpus, slow):
    found = report(*gpus)
    assert [device.index for device in found.devices if device.code == "gpu_slow"] == slow
    assert (found.exit_code, codes(found)) == ((6, ["gpu_slow"]) if slow else (0, []))


@pytest.mark.parametrize(
    ("one", "warned"),
    [
        (gpu(tflops=300), True),
        (gpu(memory_gb_s=1000.0), True),
        (gpu("NVIDIA GeForce RTX 4090", 100, memory_gb_s=900.0), True),
        (gpu("Tesla T4", 24, memory_gb_s=240.0), False),  # Its 70 W cap holds it at 37%.
        (gpu("AMD Instinct MI300X", 600, memory_gb_s=4000.0), False),
        (gpu("NVIDIA GeForce RTX 4090 Laptop GPU", 60, memory_gb_s=400.0), False),
        (gpu("NVIDIA L40", 10), False),  # It is neither an L4 nor an L40S.
        (gpu(tflops=100, before={"mig": True}), False),
        (gpu(tflops=100, before={"virtual": True}), False),
        (gpu(tflops=100, before={"power_limit_w": 300, "default_power_limit_w": 700}), False),
        (gpu(tflops=100, size=1024), False),
    ],
)
def test_the_datasheet_only_warns(one, warned):
    found = report(one)
    assert (found.code, codes(found)) == ("ok", ["gpu_slow"] if warned else [])


@pytest.mark.parametrize(
    ("one", "code", "findings"),
    [
        (gpu(limits=[["power_cap"]] * 8), "ok", []),
        (gpu(limits=[[]] * 19 + [["hardware_slowdown"]]), "ok", []),
        (gpu(limits=[["hardware_thermal"]] * 8), "ok", ["gpu_throttled"]),
        (gpu(before=None, under_load=None, after=None), "ok", []),
        (gpu(after={"ecc_uncorrected": 1}), "ecc_error", ["ecc_error"]),
        (gpu(wrong_products=1), "wrong_result", ["wrong_result"]),
        (gpu(cpu_error=None), "wrong_result", ["wrong_result"]),
        (gpu(wrong_words=None), "check_failed", ["check_failed"]),
    ],
)
def test_sensors_counters_and_values(one, code, findings):
    found = report(one)
    assert (found.code, codes(found)) == (code, findings)


def test_nodes_are_compared_with_each_other():
    nodes = {"a": report(gpu(), gpu()), "b": report(gpu(tflops=580), gpu(tflops=590))}
    nodes["c"] = report(gpu("NVIDIA L4", 60, memory_gb_s=250.0))
    after = burns.compared(nodes)
    assert [valid(one.to_dict())["code"] for one in after.values()] == ["ok", "gpu_slow", "ok"]
    assert [device.code for device in after["b"].devices] == ["gpu_slow"] * 2


def test_nodes_are_compared_by_their_memory_too():
    after = burns.compared({"a": report(gpu()), "b": report(gpu(memory_gb_s=2000.0))})
    assert after["b"].findings[0].summary.startswith("GPU 0: It copies memory at 2 TB/s.")


def test_a_fleet_shows_the_warnings_and_the_odd_ones_of_its_burns():
    def node(watts, **values):
        return report(gpu(after={"power_limit_w": watts}, **values))

    hot = {"celsius": 90, "limits": [["hardware_thermal"]] * 8}
    fleet = Fleet(["a", "b", "c"], keep_evidence=False)
    for name, found in (("a", node(700)), ("b", node(700, **hot)), ("c", node(500))):
        fleet.add(name, found)
    text = fleet_render.render(groups_of(fleet.batch().entries), fleet.oddities(), Style())
    assert "c: the power limit is 500 W. On most nodes it is 700 W." in text
    assert "[gpu_throttled] b\n      GPU 0 is slowed down by heat (90 C)." in text


def slot(lanes, gb_s):
    link = {"pcie_generation": 5, "pcie_width": lanes}
    return gpu(under_load=link, after={"max_pcie_width": lanes}, to_gpu_gb_s=gb_s)


@pytest.mark.parametrize(
    ("second", "found"), [(slot(4, 13), ["pcie_degraded"]), (slot(16, 13), []), (slot(8, 40), [])]
)
def test_a_card_in_a_slower_slot_than_its_siblings(second, found):
    burnt = report(slot(16, 52), second)
    assert (burnt.code, codes(burnt)) == ("ok", found)


@pytest.mark.parametrize(("links_up", "found"), [(18, []), (16, ["nvlink_down"])])
def test_nvlinks_are_held_against_those_of_the_siblings(links_up, found):
    def linked(up):
        return gpu(after={"name": "H800", "nvlinks": ["active"] * up + ["inactive"] * (20 - up)})

    assert codes(report(linked(18), linked(links_up))) == found


def test_two_burns_are_compared(tmp_path):
    for name, second in (("a", gpu()), ("b", gpu(tflops=640, celsius=88, memory_gb_s=2990.0))):
        (tmp_path / name).write_text(json.dumps(report(gpu(), second).to_dict()))
    outcome = json.loads(run("diff", tmp_path / "a", tmp_path / "b", "--json").stdout)["outcome"]
    assert [tuple(change.values()) for change in outcome] == [
        ("GPU 1, products (TFLOP/s)", 700, 640),
        ("GPU 1, hottest (C)", 70, 88),
    ]


@pytest.mark.parametrize(
    "stages", [None, 3, [None], [{"name": "burn", "measured": {"gpus": [7, {"tflops": "x"}]}}]]
)
def test_a_damaged_burn_changes_nothing(stages):
    assert list(burn_changes({"stages": stages}, {"stages": stages})) == []


def test_the_text_of_a_healthy_machine(snapshot):
    assert burn_text.render(report(gpu(), gpu(tflops=690)), Style(100)) == snapshot


def test_the_text_of_a_broken_machine(snapshot):
    hot = gpu(tflops=450, celsius=92, limits=[["hardware_thermal"]] * 8)
    assert burn_text.render(report(gpu(), hot, gpu(wrong_products=2)), Style(100)) == snapshot


def test_the_text_says_what_was_not_judged(snapshot):
    unknown = gpu("NVIDIA Z9", celsius=None, before=None, under_load=None, after=None)
    assert burn_text.render(report(unknown), Style(100)) == snapshot
