"""A GPU that has fallen off the bus fails the node, although CUDA works on the others."""

import pytest

from fixtures.hosts import Host
from kernodeck._check.health import health_of
from probe_worker.machine import host
from tests.hardware.machines import raised, recorded, simulated
from tests.support import simulator

LOST = {"index": 2, "error": 999}


def bus(*answering):
    return [
        {"address": f"0000:{n:02x}:00.0", "vendor": "nvidia", "off_bus": not answers}
        for n, answers in enumerate(answering, 1)
    ]


@simulator
@pytest.mark.parametrize(
    ("error", "mask"), [(999, None), (15, "0,1,2,3"), (999, "0"), (28, "GPU-a0"), (10, None)]
)
def test_whichever_error_it_gives_and_under_any_mask(error, mask):
    env = {"CUDA_VISIBLE_DEVICES": mask} if mask else {}
    report = simulated(COUNT=4, FAULT=f"lost@1={error}", env=env, all_devices=True)
    assert (raised(report), health_of(report, False).node_fault) == ([("gpu_lost", "error")], True)
    assert {device.status for device in report.devices} == {"ok"}


@simulator
@pytest.mark.parametrize(
    ("error", "mask", "found"),
    [(4, "0,1", []), (16, "0,1", [("gpu_needs_reset", "error")]), (16, "0", [])],
)
def test_other_reasons_for_a_refused_handle(error, mask, found):
    report = simulated(COUNT=2, FAULT=f"lost@1={error}", env={"CUDA_VISIBLE_DEVICES": mask})
    assert raised(report) == found


@pytest.mark.parametrize(
    ("cards", "unlisted", "severity", "start"),
    [
        (bus(True, True, True), [LOST], "error", "GPU 0000:03:00.0 is lost"),
        (bus(True, True, True, False), [LOST], "error", "GPU 0000:04:00.0 is lost"),
        ((), [LOST], "error", "GPU 2 of nvidia-smi is lost"),
        (bus(True, True, False), [], "error", "GPU 0000:03:00.0 is listed on the PCI bus"),
        # This container has two cards of four, and the lost one is another's.
        (bus(True, True, True, False), [], "warning", "GPU 0000:04:00.0 is listed"),
        ((), [{"index": 2, "address": "0000:03:00.0"}], "error", "GPU 0000:03:00.0 gives no"),
    ],
)
def test_the_bus_names_it(cards, unlisted, severity, start):
    report = recorded({}, {}, bus=cards, unlisted=unlisted)
    assert raised(report) == [("gpu_lost", severity)]
    assert report.findings[0].summary.startswith(start)


def test_a_card_that_gives_readings_is_on_the_bus():
    assert raised(recorded({}, bus=bus(False))) == []


def test_which_cards_count_as_off_the_bus(tmp_path):
    tree = Host(tmp_path).card(driver="nvidia").card(driver="nvidia", answers=False)
    tree.card(driver="nvidia", answers=False).card_files(3, {"physfn": ""})
    tree.card(driver="vfio-pci", answers=False).file("sys/bus/pci/drivers/nvidia/bind", "")
    assert [card["off_bus"] for card in host.driven_gpus(str(tmp_path))] == [False, True, False]
