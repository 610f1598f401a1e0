"""From the options of `fleet` to its nodes, and the way to reach them."""

from typing import Any, NamedTuple

from kernodeck._check.collect.targets import split_wrapper
from kernodeck._fleet import node_names, slurm, slurm_nodes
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
    return _through_cluster_shell(given, named)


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


def _through_cluster_shell(given: dict[str, Any], nodes: list[str]) -> Reach:
    # ClusterShell is an extra, and `kernodeck --help` must work without it.
    from kernodeck._fleet.cluster_shell import Ssh, Wrapper, connections_that_fit
    from kernodeck._fleet.kubernetes import Kubernetes

    jobs = given["jobs"]
    if given["selector"] is not None:
        pods = Kubernetes(given["selector"], given["kubectl_options"], given["container"], jobs)
        reach = Reach(pods, list(pods.pods), pods.machines)
    elif not nodes:
        raise UsageError(
            "name the nodes with --nodes or --nodes-file, or use --slurm or --kubernetes"
        )
    elif given["via"] is not None:
        reach = Reach(Wrapper(split_wrapper(given["via"]), jobs), nodes, {})
    else:
        reach = Reach(Ssh(given["ssh_options"], jobs), nodes, {})
    count = len(reach.nodes)
    if given["network"] and (most := connections_that_fit(count)) < count:
        raise UsageError(
            f"--network keeps all {count} nodes connected, and the limit on open files allows "
            f"{most}. Have `ulimit -Hn` raised, or name fewer nodes"
        )
    return reach


def _slurm(given: dict[str, Any], named: list[str]) -> Reach:
    known = slurm_nodes.listed(given["partition"])
    names = named or slurm_nodes.of_this_job() or node_names.expand("\n".join(known))
    nodes = {name: known.get(name, slurm_nodes.SlurmNode()) for name in names}
    partition = [f"--partition={given['partition']}"] if given["partition"] else []
    return Reach(slurm.Slurm(nodes, [*partition, *given["srun_options"]]), names, {})
