"""`kernodeck fleet`."""

import sys
import threading
from dataclasses import replace
from typing import Any

import click

from kernodeck._commands.fleet import render, render_network
from kernodeck._commands.fleet.routes import Reach, reach_of
from kernodeck._fleet import burns
from kernodeck._fleet.network.preflight import Preflight
from kernodeck._fleet.network.verdict import Network, judge, with_network
from kernodeck._fleet.node_check import Answer, Dispatch, NodeRequest, Unreached
from kernodeck._fleet.summary import Fleet, groups_of
from kernodeck._formats.text import Style
from kernodeck._model import limits
from kernodeck._model.batch import Batch
from kernodeck._model.plan import Plan, Target
from kernodeck._support.errors import UsageError
from kernodeck._terminal import checking, live, options
from kernodeck._terminal.burn_options import burn_options, with_burn
from kernodeck._terminal.output import Terminal, interruptible

FAN_OUT = 32


@click.command("fleet")
@click.option(
    "--nodes", "ranges", multiple=True, metavar="RANGE", help="Nodes, such as 'gpu[001-512]'."
)
@click.option("--nodes-file", metavar="FILE", help="A file of names or ranges.")
@click.option("--slurm", is_flag=True, help="Reach them through srun, not ssh. Default nodes: all.")
@click.option("--partition", metavar="NAME", help="With --slurm, the partition.")
@click.option(
    "--ssh-option", "ssh_options", multiple=True, metavar="NAME=VALUE", help="As ssh's -o."
)
@click.option(
    "--srun-option", "srun_options", multiple=True, metavar="OPTION", help="Such as --gres=gpu:8."
)
@click.option(
    "--via", metavar="CMD", help="Reach them through a wrapper, such as 'docker exec -i {node}'."
)
@click.option(
    "--kubernetes", "selector", metavar="SELECTOR", help="Check the pods with these labels."
)
@click.option(
    "--kubectl-option",
    "kubectl_options",
    multiple=True,
    metavar="OPTION",
    help="Such as --namespace=ml.",
)
@click.option("--container", metavar="NAME", help="In each pod. Default: the one with GPUs.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    default=FAN_OUT,
    metavar="N",
    help=f"Nodes to check at once, except with --slurm. Default: {FAN_OUT}.",
)
@click.option(
    "--network", is_flag=True, help="Run collectives between the nodes, and name the one at fault."
)
@click.option(
    "--burn", is_flag=True, help="Load every GPU as `kernodeck burn` does, and compare the nodes."
)
@burn_options
@options.NO_HARDWARE
@options.shared(without=("via", "checks", "deep", "imports", "jobs"))
def command(**given: Any) -> None:
    """Check many nodes, and group them by verdict. They need only their Python.

    \b
    Examples:
      kernodeck fleet --nodes 'gpu[001-512]' --python /opt/env --quick
      kernodeck fleet --slurm --srun-option=--gres=gpu:8 --network
      kernodeck fleet --kubernetes app=trainer --all-devices
      kernodeck fleet --nodes 'gpu[01-16]' --python /opt/env --burn
    """
    with options.usage_errors():
        if sys.platform == "win32":
            raise UsageError("fleet needs Linux or macOS, as its engines do")
        if len(given["python"]) > 1:
            raise UsageError("fleet takes one --python")
        python, *_ = given["python"] or ["python3"]
        request = NodeRequest.of(Target(python, env=options.variables_of(given)), _plan(given))
        wanted, reach = options.output_of(given), reach_of(given)
        if given["network"] and len(reach.nodes) < 2:
            raise UsageError("--network needs at least two nodes")
    terminal = Terminal(wanted.form)
    fleet = Fleet(reach.nodes, wanted.details or wanted.form == "markdown")
    speeds: list[str] = []
    further: dict[str, Any] = {"kubernetes_nodes": reach.machines} if given["selector"] else {}

    def as_text(batch: Batch, style: Style) -> str:
        groups = groups_of(batch.entries)
        sections = [
            render.machines_of(groups, reach.machines, style) if given["selector"] else "",
            "".join(f"  {style.wrap(sentence, 2)}\n" for sentence in speeds),
            render.render(groups, fleet.oddities(), style),
        ]
        if "network" in further:
            sections.insert(2, render_network.rows(further["network"], style))
            sections.append(render_network.conclusion(further["network"], reach.machines, style))
        return "\n".join(filter(None, sections))

    with interruptible() as cancel:
        with live.display(terminal) as show:
            _check_each(request, reach, fleet, cancel, show, terminal.style)
            if given["burn"]:
                fleet.reports = burns.compared(fleet.reports)
                speeds += burns.summary(fleet.reports)
            if given["network"]:
                further["network"] = _test_network(request, reach, fleet, cancel, show, given)
        checking.deliver(fleet.batch(**further), wanted, terminal, as_text)


def _check_each(
    request: NodeRequest,
    reach: Reach,
    fleet: Fleet,
    cancel: threading.Event,
    show: live.Show,
    style: Style,
) -> None:
    failed = 0

    def deliver(node: str, answer: Answer | Unreached) -> None:
        nonlocal failed
        report = request.report(answer)
        fleet.add(node, report)
        failed += not report.ok
        show(lambda: render.progress(len(fleet.reports), len(reach.nodes), failed, style))

    show(lambda: render.progress(0, len(reach.nodes), 0, style))
    reach.route.call(reach.nodes, Dispatch(request, cancel, deliver))


def _test_network(
    request: NodeRequest,
    reach: Reach,
    fleet: Fleet,
    cancel: threading.Event,
    show: live.Show,
    given: dict[str, Any],
) -> Network:
    """Among the nodes that passed. Every report in `fleet` gains the stage."""
    preflight = Preflight(request.target, request.plan, lambda line: show(lambda: f"  {line}"))
    reports = {node: fleet.reports[node] for node in reach.nodes}
    for node, report in reports.items():
        if report.ok:
            is_in_use = node in fleet.in_use and not given["force"]
            preflight.admit(node, report, reach.machines.get(node, node), is_in_use)
    preflight.run(reach.route, cancel)
    network = judge(preflight, reports)
    fleet.reports = {one.name: with_network(reports[one.name], one) for one in network.nodes}
    return network


def _plan(given: dict[str, Any]) -> Plan:
    plan = options.plan_of(given, hardware=True)
    if given["network"]:
        if plan.device in ("mps", "xpu"):
            raise UsageError("--network uses NCCL on NVIDIA's and AMD's GPUs, or --device cpu")
        plan = replace(
            plan,
            all_devices=plan.device != "cpu" and given["device_index"] is None,
            timeout=given["timeout"] or limits.NETWORK_SILENCE_S,
        )
    if given["burn"]:
        return with_burn(plan, given)
    if given["seconds"] is not None or given["size"]:
        raise UsageError("--seconds and --size need --burn")
    if given["force"] and not given["network"]:
        raise UsageError("--force needs --burn or --network")
    return plan
