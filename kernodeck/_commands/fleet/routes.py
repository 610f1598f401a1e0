"""From the options of `fleet` to its nodes, and the way to reach them."""

from collections.abc import Sized
from typing import Any, NamedTuple

from kernodeck._check.collect.targets import split_wrapper
from kernodeck._fleet import node_names
from kernodeck._fleet.node_check import Route
from kernodeck._support.errors import UsageError


class Reach(NamedTuple):
    route: Route
    nodes: list[str]
    machines: dict[str, str]  # Where the nodes are pods: the machine that each is on.


def reach_of(given: dict[str, Any]) -> Reach:
    node_names.need_cluster_shell()
    _refuse_mixtures(given)
    texts = list(given["ranges"])
    if given["nodes_file"]:
        texts.append(node_names.in_file(given["nodes_file"]))
    named = node_names.expand("\n".join(texts)) if texts else []
    if given["slurm"]:
        return _slurm(given, named)
    if given["selector"] is not None:
        return _kubernetes(given)
    if not named:
        raise UsageError(
            "name the nodes with --nodes or --nodes-file, or use --slurm or --kubernetes"
        )
    from kernodeck._fleet.cluster_shell import Ssh, Wrapper

    _need_connections(given, named)
    if given["via"] is not None:
        return Reach(Wrapper(split_wrapper(given["via"]), given["jobs"]), named, {})
    return Reach(Ssh(given["ssh_options"], given["jobs"]), named, {})


def _refuse_mixtures(given: dict[str, Any]) -> None:
    in_kubernetes = given["selector"] is not None
    ways = {
        "--ssh-option": given["ssh_options"],
        "--slurm": given["slurm"],
        "--via": given["via"] is not None,
        "--kubernetes": in_kubernetes,
    }
    if len(chosen := [name for name, is_chosen in ways.items() if is_chosen]) > 1:
        raise UsageError(f"{chosen[0]} cannot go with {chosen[1]}")
    if (given["partition"] or given["srun_options"]) and not given["slurm"]:
        raise UsageError("--partition and --srun-option need --slurm")
    if (given["kubectl_options"] or given["container"]) and not in_kubernetes:
        raise UsageError("--kubectl-option and --container need --kubernetes")
    if in_kubernetes and (given["ranges"] or given["nodes_file"]):
        raise UsageError("--kubernetes chooses pods by its selector, so it takes no names of nodes")


def _need_connections(given: dict[str, Any], nodes: Sized) -> None:
    from kernodeck._fleet.cluster_shell import connections_that_fit

    if given["network"] and (most := connections_that_fit(len(nodes))) < len(nodes):
        raise UsageError(
            f"--network keeps all {len(nodes)} nodes connected, and the limit on open files allows "
            f"{most}. Have `ulimit -Hn` raised, or name fewer nodes"
        )


def _slurm(given: dict[str, Any], named: list[str]) -> Reach:
    from kernodeck._fleet import slurm, slurm_nodes

    known = slurm_nodes.listed(given["partition"])
    names = named or slurm_nodes.of_this_job() or node_names.expand("\n".join(known))
    nodes = {name: known.get(name, slurm_nodes.SlurmNode()) for name in names}
    partition = [f"--partition={given['partition']}"] if given["partition"] else []
    return Reach(slurm.Slurm(nodes, [*partition, *given["srun_options"]]), names, {})


def _kubernetes(given: dict[str, Any]) -> Reach:
    from kernodeck._fleet.kubernetes import Kubernetes

    pods = Kubernetes(
        given["selector"], given["kubectl_options"], given["container"], given["jobs"]
    )
    _need_connections(given, pods.machines)
    machines = {pod: machine for pod, machine in pods.machines.items() if machine}
    return Reach(pods, list(pods.machines), machines)
