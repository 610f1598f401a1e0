"""`fleet --network` with real gloo, between hosts in network namespaces."""

import json
import shlex
import signal
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from fixtures import networks, simgpu
from fixtures.environments import python_of
from tests.support import KERNODECK, ROOT, TORCH_PYTHON, eventually, script, simulator, valid

PYTHON = python_of("cpu")
ON_THE_CPU = ("--device", "cpu", "--quick", "--network")
UNAVAILABLE = networks.unavailable() or (not PYTHON.exists() and "there is no .targets/cpu")
pytestmark = [pytest.mark.rig, pytest.mark.skipif(bool(UNAVAILABLE), reason=str(UNAVAILABLE))]
# It replaces a function of torch.distributed on some hosts, once torch is imported.
HOOK = """import builtins, os, sys
real_import = builtins.__import__
def importing(name, *rest, **named):
    if name != "torch" or "torch" in sys.modules:
        return real_import(name, *rest, **named)
    torch = real_import(name, *rest, **named)
    real = torch.distributed.{function}
    def changed(*given, **options):
        result = real(*given, **options)
        {change}
        return result
    torch.distributed.{function} = changed
    return torch
if os.uname().nodename in {hosts}:
    builtins.__import__ = importing
"""


@pytest.fixture
def hosts(tmp_path):
    with ExitStack() as stack:
        yield lambda count: stack.enter_context(networks.network(tmp_path, count))


def command(network, *options, python=PYTHON, what=ON_THE_CPU):
    reach = ("--nodes", ",".join(network.hosts), "--via", f"{network.enter} {{node}}")
    return [KERNODECK, "fleet", *reach, "--python", str(python), *what, *map(str, options)]


def finished(network, argv):
    result = subprocess.run(argv, capture_output=True, text=True, timeout=400)
    assert result.stderr == ""
    assert eventually(lambda: not network.processes())
    return result


def preflight(network, *options, argv=None, **more):
    """The JSON, with the faults of the nodes that are not good, and each node's first finding."""
    result = finished(network, [*(argv or command(network, *options, **more)), "--json"])
    data = valid(json.loads(result.stdout), "batch")
    assert result.returncode == data["exit_code"]
    assert "10.9.0" not in result.stdout
    nodes = data["network"]["nodes"]
    return {
        **data,
        **data["network"],
        "faults": {n["name"]: (n["state"], n["fault"]) for n in nodes if n["state"] != "good"},
        "first": {r["name"]: next(iter(valid(r)["findings"]), None) for r in data["reports"]},
    }


def heed_ctrl_c():
    """A shell starts a background job with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def hooked(folder, hosts, function, change):
    text = HOOK.format(hosts=hosts, function=function, change=change)
    (folder / "sitecustomize.py").write_text(text)
    return f"--env=PYTHONPATH={folder}"


@pytest.mark.long
def test_a_sound_network_passes_ten_times_in_a_row(hosts):
    network = hosts(4)
    for _ in range(10):
        found = preflight(network)
        assert (found["verdict"], found["exit_code"], found["rounds"]) == ("sound", 0, 2)
        assert (found["good"], found["exclude"]) == ("h[1-4]", "")
        assert {finding["code"] for finding in found["first"].values()} == {"quick_ok"}
    assert {(n["interface"], n["transport"]) for n in found["nodes"]} == {("eth0", "TCP")}
    # A bus bandwidth cannot exceed the link's rate, but for the shaper's burst.
    assert 0 < found["bus_bytes_per_s"] < 1.1 * networks.SOUND_MBIT * 1e6 / 8


def test_a_slow_link_as_the_page_shows_it(hosts):
    network = hosts(4)
    network.limit("h3", networks.SLOW_MBIT)
    result = finished(network, command(network))
    page = (ROOT / "docs/fleets.md").read_text(encoding="utf-8")
    assert result.returncode == 6
    for words in ("✗ h3: network_slow", "--nodelist=h[1-2,4]", "--exclude=h3", "is with h3."):
        assert words in result.stdout
        assert words in page


def test_two_slow_nodes_of_eight(hosts):
    network = hosts(8)
    for host in ("h2", "h7"):
        network.limit(host, networks.SLOW_MBIT)
    found = preflight(network)
    assert found["faults"] == dict.fromkeys(["h2", "h7"], ("at_fault", "slow"))
    assert {"code": "network_slow", "nodes": "h[2,7]", "count": 2} in found["groups"]
    assert (found["good"], found["exit_code"]) == ("h[1,3-6,8]", 6)


def test_a_cut_link_is_not_taken_for_a_wrong_interface(hosts):
    network = hosts(4)
    network.join("management", "eth1", "10.8.0")
    network.run("switch", "ip link set h2 nomaster")
    found = preflight(network)
    assert found["faults"] == {"h2": ("at_fault", "unreachable")}
    assert "cable" in found["first"]["h2"]["next_step"]


@pytest.mark.long
def test_a_wrong_mtu(hosts):
    network = hosts(4)
    for host in network.hosts:
        network.run(host, "ip link set eth0 mtu 9000")
        network.run("switch", f"ip link set {host} mtu {1500 if host == 'h4' else 9000}")
    found = preflight(network, "--timeout", 12)
    assert found["faults"] == {"h4": ("at_fault", "large_messages_hang")}
    assert "The MTU of its eth0 is 9000." in found["first"]["h4"]["summary"]


def test_a_name_that_stands_for_loopback_and_the_step_that_mends_it(hosts):
    network = hosts(2)
    network.resolve("h1", "127.0.1.1")
    found = preflight(network)
    assert found["faults"] == {"h1": ("at_fault", "wrong_interface"), "h2": ("not_tested", None)}
    option = found["first"]["h1"]["next_step"].rstrip(".").split()[-2:]
    assert option == ["--env", "GLOO_SOCKET_IFNAME=eth0"]
    assert preflight(network, *option)["verdict"] == "sound"


def test_an_interface_that_leads_nowhere(hosts):
    network = hosts(3)
    network.run("h3", "ip link add docker0 up type bridge; ip addr add 172.17.0.1/16 dev docker0")
    network.resolve("h3", "172.17.0.1")
    found = preflight(network)
    assert found["faults"] == {"h3": ("at_fault", "wrong_interface")}
    assert "chose the interface docker0" in found["first"]["h3"]["summary"]


def test_wrong_values(hosts, tmp_path):
    flip = "given[0][-1] += given[0].numel() > 1000"
    found = preflight(hosts(3), hooked(tmp_path, ["h2"], "all_reduce", flip))
    assert found["faults"] == {"h2": ("at_fault", "wrong_values")}
    assert (found["first"]["h2"]["code"], found["exit_code"]) == ("wrong_result", 6)


def test_two_nodes_cannot_place_a_fault(hosts):
    network = hosts(2)
    network.run("switch", "ip link set h2 nomaster")
    found = preflight(network)
    assert found["faults"] == dict.fromkeys(network.hosts, ("unplaced", "unreachable"))
    assert "cannot be placed" in found["first"]["h1"]["summary"]
    assert (found["verdict"], found["good"], found["exit_code"]) == ("unplaced", "", 9)


def test_two_islands_fail_only_together(hosts):
    network = hosts(4)
    moves = "ip link set h3 master other; ip link set h4 master other"
    network.run("switch", f"ip link add other up type bridge; {moves}")
    found = preflight(network)
    assert found["faults"] == dict.fromkeys(network.hosts, ("unplaced", "unreachable"))
    assert "passed in a pair" in found["first"]["h1"]["summary"]


def test_a_fleet_that_is_slow_all_over_is_warned_of_against_its_links(hosts):
    network = hosts(2)
    card = "/sys/class/net/eth0"
    for host in network.hosts:
        network.run(
            host, f"mount -t tmpfs none {card}; mkdir {card}/device; echo 1000 >{card}/speed"
        )
    found = preflight(network)
    warning = found["first"]["h1"]
    assert (found["exit_code"], warning["code"], warning["severity"]) == (
        0,
        "network_slow",
        "warning",
    )
    assert "links that carry 125 MB/s" in warning["summary"]


def test_a_node_that_is_lost_in_a_round_is_named_and_its_partner_is_cleared(hosts, tmp_path):
    kill = "os.kill(os.getppid(), 9)"
    found = preflight(hosts(3), hooked(tmp_path, ["h1"], "all_reduce", kill))
    assert found["faults"] == {"h1": ("not_tested", "lost")}
    assert found["first"]["h1"]["code"] == "node_unreachable"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_no_process_and_no_port(number, hosts, tmp_path):
    network = hosts(2)
    hang = f"open({str(tmp_path / 'hung')!r}, 'w'); os.kill(os.getpid(), 19)"
    argv = command(network, "--json", hooked(tmp_path, ["h2"], "all_reduce", hang))
    parent = psutil.Popen(argv, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c)
    assert eventually((tmp_path / "hung").exists, 120)
    assert network.run("h1", "ss -Hltn")
    parent.send_signal(number)
    output, _ = parent.communicate(timeout=60)
    assert eventually(lambda: not network.processes())
    # A killed process leaves the list before the last of its threads has closed its sockets.
    assert eventually(lambda: not any(network.run(host, "ss -Hltn") for host in network.hosts))
    if number == signal.SIGINT:
        codes = [report["code"] for report in valid(json.loads(output), "batch")["reports"]]
        assert (codes, parent.returncode) == (["interrupted"] * 2, 130)


@pytest.mark.parametrize("engine", ["ssh", "slurm"])
def test_over_a_real_engine(engine, hosts, request, tmp_path):
    """The engine starts a script, which enters the host that has its node's number."""
    network, started = hosts(3), request.getfixturevalue(engine)
    network.limit("h2", networks.SLOW_MBIT)
    number = "${SLURMD_NODENAME#n}"
    reach = [*started, KERNODECK, "fleet", "--slurm", "--nodes=n[1-3]"]
    if engine == "ssh":
        number = "$(echo $SSH_CONNECTION | cut -d' ' -f3 | cut -d. -f4)"
        reach = [KERNODECK, "fleet", "--nodes=127.0.0.[1-3]", "--jobs=2", *started]
    python = script(tmp_path / "python", f'exec {network.enter} h{number} {PYTHON} "$@"')
    found = preflight(network, argv=[*reach, "--python", python, *ON_THE_CPU])
    assert found["faults"] == {"127.0.0.2" if engine == "ssh" else "n2": ("at_fault", "slow")}


@simulator
def test_the_ranks_on_gpus_up_to_the_first_sum(hosts, tmp_path):
    """The simulator's NCCL does not cross processes, so every sum is wrong. A hook prints its lines."""
    network = hosts(3)
    lines = [
        "Bootstrap: Using ib0:10.7.0.1<0>",
        "Failed to open libibverbs.so[.1]",
        "Using network Socket",
        "comm 0x1 rank 0 nRanks 4 nNodes 2 localRanks 2 localRank 0 MNNVL 0",
    ]
    text = "".join(f"h:1:1 [0] NCCL INFO {line}\n" for line in lines)
    say = f"os.environ['NCCL_DEBUG'] == 'INFO' and os.write(1, {text.encode()!r})"
    variables = shlex.join(map("=".join, simgpu.variables("healthy", COUNT=2).items()))
    busy = '[ "$(hostname)" = h3 ] && export SIMGPU_USED_MIB=9000'
    python = script(tmp_path / "python", f'export {variables}; {busy}\nexec {TORCH_PYTHON} "$@"')
    hook = hooked(tmp_path, network.hosts, "init_process_group", say)
    found = preflight(network, hook, python=python, what=("--quick", "--network"))
    wrong = dict.fromkeys(["h1", "h2"], ("unplaced", "wrong_values"))
    assert (found["backend"], found["faults"]) == ("nccl", {**wrong, "h3": ("not_tested", None)})
    assert (found["nodes"][0]["interface"], found["nodes"][0]["transport"]) == ("ib0", "TCP")
    codes = [finding["code"] for finding in found["reports"][0]["findings"]]
    assert codes == ["wrong_result", "network_fallback"]
    assert "another program is using its GPUs" in found["first"]["h3"]["summary"]
