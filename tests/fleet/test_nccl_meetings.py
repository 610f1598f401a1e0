"""What only real NCCL would do. Scripted agents take the nodes' places, with composed lines."""

import json
import threading
from dataclasses import dataclass, field

from kernodeck._fleet.network.agents import RANK_STAGES
from kernodeck._fleet.network.preflight import Preflight
from kernodeck._fleet.network.verdict import judge, with_network
from kernodeck._model.plan import Plan, Target
from tests.support import check, fake

OVER_RDMA = ["NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB", "Using network IB"]
MEMLOCK = "n:1:1 [0] NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"
PORTS = [{"device": f"mlx5_{n}", "state": "ACTIVE", "rate_gbit": 400} for n in range(2)]


@dataclass
class Node:
    number: int
    lines: list = field(default_factory=lambda: OVER_RDMA)
    warning: str = ""
    fails_in: str | None = None
    seconds: float = 0.0125  # For 1 GB.
    seconds_beyond_a_pair: float | None = None


class Scripted:
    """A route. Every node answers at its eth0, and none at its br-1."""

    def __init__(self, nodes):
        self.nodes = nodes

    def call(self, names, dispatch):
        request, cancel, deliver, dialogue = dispatch
        transcripts = {name: request.transcript() for name in names}
        for name, node in self.nodes.items():
            own = {"eth0": f"10.0.0.{node.number}", "br-1": f"172.18.0.{node.number}"}
            interfaces = [{"name": key, "address": value} for key, value in own.items()]
            transcripts[name].journal.facts["rdma"] = {"ports": PORTS}
            transcripts[name].journal.facts["agent"] = {
                "name": name,
                "is_able": True,
                "interfaces": interfaces,
            }
        while not cancel.is_set():
            for name, data in dialogue(transcripts).items():
                for order in (
                    json.loads(line.split(b" ", 1)[1]) for line in data.split(b"\n") if line
                ):
                    transcripts[name].journal.facts["agent"]["stopped"] = order.get("stop")
                    for task in order.get("start", ()):
                        self.play(self.nodes[name], transcripts[name].journal, **task)
                    if "leave" in order:
                        deliver(name, None)

    def play(self, node, journal, part, stages, options):
        def say(event, **more):
            journal.record({"part": part, "event": event, **more})

        say("hello")
        reached = [one for one in options.get("addresses", ()) if one.startswith("10.")]
        is_beyond_a_pair = options.get("ranks", 0) > 4
        found = {
            "port": 1,
            "store_port": 2,
            "reached": reached,
            "size": 10**9,
            "seconds": (is_beyond_a_pair and node.seconds_beyond_a_pair) or node.seconds,
        }
        say("facts", section="step", data=found)
        if tuple(stages) != RANK_STAGES:
            return
        lines = [f"Bootstrap: Using eth0:10.0.0.{node.number}<0>", "nRanks 4 nNodes 2", *node.lines]
        said = [node.warning, *(f"n:1:1 [0] NCCL INFO {line}" for line in lines)]
        say("facts", section="nccl", data=dict(enumerate(said)))
        for stage in stages:
            say("begin", stage=stage)
            if stage == node.fails_in:
                say("end", error={"type": "RuntimeError", "message": "RuntimeError: it broke"})
                say("exit", status=1, dump="")
                return


def results(*nodes):
    """Each node's result and its first finding."""
    env = {**fake("rocm"), "FAKE_COUNT": "2"}
    report = check(all_devices=True, env=env)
    named = {f"n{node.number}": node for node in nodes}
    preflight = Preflight(Target(), Plan(), show=lambda line: None)
    for name in named:
        preflight.admit(name, report, machine=name, is_in_use=False)
    preflight.run(Scripted(named), threading.Event())
    network = judge(preflight, dict.fromkeys(named, report))
    findings = (with_network(report, one).findings for one in network.nodes)
    ours = (next((f for f in some if f._stage == "network"), None) for some in findings)
    return list(zip(network.nodes, ours, strict=True))


def test_the_bus_bandwidth_and_the_transport_of_sound_nodes():
    for result, finding in results(Node(1), Node(2)):
        assert (result.state, result.transport, finding) == ("good", "InfiniBand", None)
        assert result.bus_bytes_per_s == 80e9 * 2 * 3 / 4  # Four ranks.


def test_nodes_that_are_all_far_below_their_ports_get_a_warning():
    result, finding = results(Node(1, seconds=0.1), Node(2, seconds=0.1))[0]
    assert (result.state, finding.code, finding.severity) == ("good", "network_slow", "warning")
    assert "reach 15 GB/s in pairs, on links that carry 100 GB/s" in finding.summary


def test_fast_pairs_do_not_hide_a_slow_link_between_them():
    result, finding = results(*(Node(n, seconds_beyond_a_pair=0.175) for n in range(1, 5)))[0]
    assert (result.state, finding.severity) == ("good", "warning")
    assert "reach 10 GB/s all together" in finding.summary


def test_nccls_own_warning_gives_the_step():
    *good, (result, finding) = results(Node(1), Node(2), Node(3, warning=MEMLOCK, fails_in="small"))
    assert [one.state for one, _ in good] == ["good"] * 2
    assert (result.state, result.fault) == ("at_fault", "failed")
    assert "ulimit -l unlimited" in finding.next_step


def test_a_second_socket_interface_that_leads_nowhere():
    lines = ["NET/Socket : Using [0]eth0:10.0.0.3<0> [1]br-1:172.18.0.3<0>", "Using network Socket"]
    result, finding = results(Node(1), Node(2), Node(3, lines, fails_in="small"))[2]
    assert (result.fault, result.interface) == ("wrong_interface", "br-1")
    assert "NCCL_SOCKET_IFNAME=eth0" in finding.next_step


def test_a_gpu_that_does_not_start_needs_no_third_node():
    (first, finding), (second, _) = results(Node(1, fails_in="device"), Node(2))
    assert (first.state, second.state) == ("at_fault", "not_tested")
    assert finding.summary == "With another node, it failed while its GPUs started."
