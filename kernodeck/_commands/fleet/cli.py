"""`kernodeck fleet`."""

import os
import sys
from typing import Any

import click

from kernodeck._formats.text import Style
from kernodeck._model.plan import Plan, Target
from kernodeck._support.errors import UsageError
from kernodeck._terminal import checking, live, options
from kernodeck._terminal.burn_options import burn_options, with_burn
from kernodeck._terminal.output import Terminal, interruptible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernodeck._model.batch import Batch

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
    "--jobs",
    type=click.IntRange(1, 256),
    default=FAN_OUT,
    metavar="N",
    help=f"Nodes to check at once over ssh. Default: {FAN_OUT}.",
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
      kernodeck fleet --slurm --srun-option=--gres=gpu:8 --all-devices
      kernodeck fleet --nodes 'gpu[01-16]' --python /opt/env --burn
    """
    from kernodeck._commands.fleet import render as rendering
    from kernodeck._fleet.node_check import NodeRequest
    from kernodeck._fleet.summary import Fleet, groups_of
    from kernodeck._model.report import Report

    with options.usage_errors():
        if sys.platform == "win32":
            raise UsageError("fleet needs Linux or macOS, as its engines do")
        if len(given["python"]) > 1:
            raise UsageError("fleet takes one --python")
        python, *_ = given["python"] or ["python3"]
        order = NodeRequest.of(Target(python, env=options.variables_of(given)), _plan(given))
        wanted, nodes = options.output_of(given), _nodes(given)
    terminal = Terminal(wanted.form)
    fleet = Fleet(list(nodes), wanted.details or wanted.form == "markdown")
    failed = 0

    def deliver(node: str, report: Report) -> None:
        nonlocal failed
        fleet.add(node, report)
        failed += not report.ok
        show(lambda: rendering.progress(len(fleet.reports), len(nodes), failed, terminal.style))

    with interruptible() as cancel:
        with live.display(terminal) as show:
            show(lambda: rendering.progress(0, len(nodes), 0, terminal.style))
            if given["slurm"]:
                from kernodeck._fleet import slurm

                partition = [f"--partition={given['partition']}"] if given["partition"] else []
                slurm.check_nodes(
                    order, nodes, [*partition, *given["srun_options"]], cancel, deliver
                )
            else:
                from kernodeck._fleet import ssh

                flags = [f"-o{option}" for option in given["ssh_options"]]
                ssh.check_nodes(order, list(nodes), given["jobs"], flags, cancel, deliver)
        speeds = ""
        if given["burn"]:
            from kernodeck._fleet import burns

            fleet.reports = burns.compared(fleet.reports)
            sentences = burns.summary(fleet.reports)
            speeds = "".join(f"  {terminal.style.wrap(one, 2)}\n" for one in sentences)

        def as_text(batch: "Batch", style: Style) -> str:
            verdicts = rendering.render(groups_of(batch.entries), fleet.oddities(), style)
            return f"{speeds}\n{verdicts}" if speeds else verdicts

        checking.deliver_all(fleet.batch(), wanted, terminal, as_text)


def _plan(given: dict[str, Any]) -> Plan:
    plan = options.plan_of(given, hardware=True)
    if given["burn"]:
        return with_burn(plan, given)
    if given["seconds"] is not None or given["size"] or given["force"]:
        raise UsageError("--seconds, --size and --force need --burn")
    return plan


def _nodes(given: dict[str, Any]) -> dict[str, str]:
    """Each node, with its state in Slurm if that is the engine."""
    import shutil

    from kernodeck._fleet import node_names, slurm

    texts = [
        *given["ranges"],
        *([node_names.in_file(given["nodes_file"])] if given["nodes_file"] else []),
    ]
    if not given["slurm"]:
        if given["partition"] or given["srun_options"]:
            raise UsageError("--partition and --srun-option need --slurm")
        if not texts:
            raise UsageError("name the nodes with --nodes or --nodes-file, or use --slurm")
        named = node_names.expand("\n".join(texts))
        if not shutil.which("ssh"):
            raise UsageError("there is no ssh on PATH")
        return dict.fromkeys(named, "")
    if given["ssh_options"]:
        raise UsageError("--ssh-option cannot go with --slurm")
    own = [os.environ["SLURM_JOB_NODELIST"]] if "SLURM_JOB_NODELIST" in os.environ else []
    named = node_names.expand("\n".join(texts or own)) if texts or own else []
    states = slurm.node_states(given["partition"])
    return {
        node: states.get(node, "unknown") for node in named or node_names.expand("\n".join(states))
    }
