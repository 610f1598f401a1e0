"""RDMA ports, from trees of files that are composed after the kernel's documents."""

import pytest

from fixtures import networks, simgpu
from kernodeck._gpu.rdma_ports import described, fabric_ports
from kernodeck._model.loading import load
from kernodeck._model.network import Rdma
from probe_worker.network import rdma
from tests.fleet.rdma_trees import DOWN, ETHERNET, fabric, put, tree
from tests.strict_facts import dropped
from tests.support import ROOT, run, script, simulator

EIGHT = "8 x 400 Gb/s InfiniBand"


def seen(root):
    facts = {"ports": rdma.ports(str(root))}
    assert not list(dropped(Rdma, facts))
    return described(fabric_ports(load(Rdma, facts)))


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (DOWN, "7 x 400 Gb/s InfiniBand"),
        ({"ports/1/state": "2: INIT"}, "7 x 400 Gb/s InfiniBand"),
        (
            {"ports/1/rate": "200 Gb/sec (2X NDR)"},
            "7 x 400 Gb/s InfiniBand, 1 x 200 Gb/s InfiniBand",
        ),
    ],
)
def test_a_port_that_is_down_or_slower_shows(changed, expected, tmp_path):
    assert seen(tree(tmp_path, {**fabric(), "mlx5_3": changed})) == expected


SLOWER = {"ports/1/rate": "100 Gb/sec (2X HDR)"}
QUIET = {
    "an unused port with a meaningless rate": {"mlx5_8": DOWN},
    "the card of the default route": {"mlx5_8": {**ETHERNET, "device/net/eno1/mtu": "1500"}},
    "a bond under the default route": {"mlx5_bond_0": {**ETHERNET, "device/net/ens2/mtu": "1500"}},
    "a storage card on a socket without GPUs": {"mlx5_8": {**SLOWER, "device/numa_node": "1"}},
    "a virtual function": {"mlx5_8": {**SLOWER, "device/physfn": ""}},
    "an NVSwitch's card, of which one function says so": {
        "mlx5_8": {**SLOWER, "pci": "0000:c0:00.0", "device/vpd": "\x82 SMDL=SW_MNG "},
        "mlx5_9": {**SLOWER, "pci": "0000:c0:00.1"},
    },
    "odd and huge counters": {
        "mlx5_0": {
            "ports/1/counters/symbol_error": "N/A (no PMA)",
            "ports/1/counters/port_xmit_wait": "2500000000",
        }
    },
    "a driver with other files": {"irdma0": {"ports/1/state": "\x00?", "ports/1/rate": "fast"}},
}


@pytest.mark.parametrize("name", QUIET)
def test_what_other_tools_raised_false_alarms_on_changes_nothing(name, tmp_path):
    """No tree here has an issm or umad file either."""
    tree(tmp_path, {**fabric(), **QUIET[name]})
    route = (
        "Iface Destination Gateway Flags RefCnt Use Metric Mask\neno1 00000000 01 3 0 0 0 00000000"
    )
    put(tmp_path, {"proc/net/route": route, "sys/class/net/eno1/lower_ens2": ""})
    assert seen(tmp_path) == EIGHT


def test_no_number_of_ports_is_expected_of_a_gpu(tmp_path):
    assert (
        seen(tree(tmp_path, dict.fromkeys(fabric(), DOWN))) == seen(tmp_path / "absent") == "none"
    )


def test_a_guests_virtual_functions_and_efa_are_the_fabric(tmp_path):
    assert (
        seen(tree(tmp_path / "guest", {name: {"device/physfn": ""} for name in fabric()})) == EIGHT
    )
    efa = {"rdmap16s27": {**SLOWER, "ports/1/link_layer": "Unknown"}}
    assert seen(tree(tmp_path / "aws", efa)) == "1 x 100 Gb/s EFA"


@simulator
def test_a_node_with_a_port_down_is_an_odd_one_out_and_passes(tmp_path):
    if reason := networks.unavailable():
        pytest.skip(reason)
    for node, changes in {"a": {}, "b": {"mlx5_3": DOWN}, "c": {"mlx5_8": DOWN}}.items():
        tree(tmp_path / node, {**fabric(), **changes})
    mount = f'mount --bind {tmp_path}/$0/sys/class /sys/class && exec "$@"'
    wrapper = script(tmp_path / "enter", f"exec unshare -m sh -c '{mount}' \"$@\"")
    options = ("--nodes=a,b,c", "--via", f"{wrapper} {{node}}", "--python", ROOT / ".targets/cuda")
    result = run("fleet", "--quick", *options, env=simgpu.variables("healthy"))
    odd = (
        f"b: the set of active RDMA ports is 7 x 400 Gb/s InfiniBand. On most nodes it is {EIGHT}."
    )
    assert f"Odd ones out:\n    {odd}\n\n3 of 3 nodes passed." in result.stdout
    assert result.returncode == 0
