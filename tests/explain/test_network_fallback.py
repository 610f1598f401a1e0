"""NCCL's fall back to sockets. The logs are composed from NCCL's own formats, and model-labelled."""

import json
import socket
import subprocess
import sys

import pytest

from fixtures import networks
from kernodeck._gpu.nccl_lines import choice_in
from kernodeck._model.network import Rdma, RdmaPort
from kernodeck._rules.network_fallback import fallback
from kernodeck._text.phrases import Text
from tests.explain.support import OOM, codes_in, first, steps, uncaught
from tests.fleet.rdma_trees import fabric, tree
from tests.support import KERNODECK, watch

ETHERNET = "NET/Socket : Using [0]eth0:10.0.0.2<0>"
IPOIB = "NET/Socket : Using [0]eth0:10.0.0.2<0> [1]ibp28s0:10.1.0.2<0>"
NO_LIBRARY, NO_DEVICE = "Failed to open libibverbs.so[.1]", "NET/IB : No device found."
DISABLED = "NCCL_IB_DISABLE set by environment to 1."
PORT = RdmaPort("mlx5_0", "ACTIVE", 400, "InfiniBand", can_be_opened=True)


def log(*lines, network="Socket", nodes=2, host="gpu1"):
    count = [f"comm 0x9f rank 1 nRanks 16 nNodes {nodes} localRanks 8 localRank 1"] if nodes else []
    said = (*lines, f"Using network {network}", *count)
    return "".join(f"{host}:711:790 [1] NCCL INFO {line}\n" for line in said)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ((NO_LIBRARY, IPOIB), "libibverbs is missing"),
        (("Count not open libibverbs.so.1", "Bootstrap: Using ib0:10.1.0.2<0>"), "libibverbs is"),
        (("Count not open libibverbs.so", NO_DEVICE, IPOIB), "no RDMA port that it can use"),
        (("NET/IB : Unable to open device mlx5_0", NO_DEVICE, ETHERNET), "/dev/infiniband"),
        (("libibverbs: Warning: RLIMIT_MEMLOCK is 32768 bytes.", IPOIB), "locked memory"),
        ((DISABLED, IPOIB), "NCCL_IB_DISABLE turns RDMA off"),
        (("NCCL_NET set by environment to Socket", IPOIB), "NCCL_NET turns RDMA off"),
        (("NCCL_IB_HCA set to mlx5_secret", NO_DEVICE, ETHERNET), "that NCCL_IB_HCA allows"),
    ],
)
def test_it_warns_with_the_reason(lines, reason):
    finding = first(log(*lines) + steps(3))
    assert (finding.code, finding.severity) == ("network_fallback", "warning")
    assert reason in finding.summary
    assert finding.line
    assert not {"secret", "NAME"} & set(
        f"{finding.summary} {finding.fix}".replace("_", " ").split()
    )


@pytest.mark.parametrize(
    "text",
    [
        log(NO_DEVICE, ETHERNET),
        log(NO_LIBRARY, ETHERNET),
        log(DISABLED, ETHERNET),
        log(
            "NET/Plugin: Could not find: libnccl-net.so.", "NET/Socket : Using [0]ibmveth0:10.0.0.2"
        ),
        log(NO_LIBRARY, IPOIB, nodes=1),
        log(NO_LIBRARY, IPOIB, nodes=1) + log(IPOIB, nodes=1, host="gpu2"),
        log(NO_LIBRARY, IPOIB, nodes=None),
        log("NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB ib0:10.1.0.2<0>", network="IB"),
        log(NO_DEVICE, IPOIB, network="AWS Libfabric"),
    ],
)
def test_plain_ethernet_one_node_and_rdma_stay_quiet(text):
    assert codes_in(text + steps(3)) == []


def test_an_older_nccl_shows_its_nodes_by_their_names():
    both = log(NO_LIBRARY, IPOIB, nodes=None) + log(nodes=None, host="gpu2")
    assert codes_in(both) == ["network_fallback"]


def test_it_is_found_in_the_middle_of_a_long_log_and_never_takes_the_verdict():
    text = steps(2000) + log(NO_LIBRARY, IPOIB) + steps(2000) + uncaught(OOM)
    assert codes_in(text) == ["out_of_memory", "network_fallback"]


@pytest.mark.parametrize(
    ("rdma", "reason"),
    [
        (Rdma((RdmaPort("mlx5_0", "ACTIVE", can_be_opened=False),)), "/dev/infiniband"),
        (Rdma((PORT,), memlock_kib=64), "locked memory"),
        (Rdma((RdmaPort("efa_0", "ACTIVE", 100, "Unknown"),)), "EFA needs a plugin"),
        (Rdma((RdmaPort("mlx5_0", "DOWN"),), memlock_kib=64), None),
        (Rdma((RdmaPort("mlx5_0", "ACTIVE", 25, "Ethernet", has_default_route=True),)), None),
    ],
)
def test_with_the_nodes_own_ports(rdma, reason):
    finding = fallback(choice_in(Text(log(NO_DEVICE, ETHERNET))), rdma, {})
    assert reason in finding.summary if reason else finding is None


@pytest.mark.parametrize(
    ("lines", "network", "transport"),
    [
        (["NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE [RO]"], "IB", "RoCE"),
        (
            ["Channel 00/0 : 3[3] -> 0[0] [send] via NET/IB/5/GDRDMA"],
            "IB",
            "InfiniBand with GPUDirect",
        ),
        ([], "AWS Libfabric", "AWS Libfabric"),
        ([IPOIB], "Socket", "TCP"),
    ],
)
def test_the_transport(lines, network, transport):
    assert choice_in(Text(log(*lines, network=network))).transport == transport


def test_run_reads_it_from_the_jobs_output():
    report = watch("python", "-c", f"print({log(NO_LIBRARY, IPOIB)!r})", python=sys.executable)
    assert ("network_fallback" in report["codes"], report["exit_code"]) == (True, 0)


@pytest.mark.skipif(bool(networks.unavailable()), reason="it needs root and unshare")
@pytest.mark.parametrize("is_here", [True, False])
def test_run_knows_the_ports_of_its_own_machine_only(is_here, tmp_path):
    text = log(NO_LIBRARY, ETHERNET, host=socket.gethostname() if is_here else "elsewhere")
    mount = f'mount --bind {tree(tmp_path, fabric())}/sys/class /sys/class && exec "$@"'
    job = (KERNODECK, "run", "--json", "--", sys.executable, "-c", f"print({text!r})")
    argv = ["unshare", "-m", "sh", "-c", mount, "-", *job]
    report = json.loads(subprocess.run(argv, capture_output=True, timeout=120).stdout)
    assert ("network_fallback" in [f["code"] for f in report["findings"]]) == is_here
