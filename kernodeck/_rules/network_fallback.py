"""NCCL uses TCP between nodes that have RDMA. It takes that for no error, and the job is slow."""

import re
from collections.abc import Mapping

from kernodeck._gpu.nccl_lines import NETWORK, SOCKETS, NcclChoice, choice_in
from kernodeck._gpu.rdma_ports import described, fabric_ports, is_efa
from kernodeck._model.network import Rdma
from kernodeck._model.report import Finding
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._text.phrases import Text

NETWORK_FALLBACK = CAUSES["network_fallback"]
IP_OVER_INFINIBAND = re.compile(r"ib[opsP]?\d")
LOW_MEMLOCK_KIB = 64 << 10


@NETWORK_FALLBACK.remark()
def in_the_output(case: Case) -> Findings:
    text, rdma = case.text, case.job.rdma if case.job else case.evidence.rdma
    if case.event is None and case.job:
        text = Text("\n".join(line for line in case.evidence.log.splitlines() if "NCCL" in line))
    if text.has(NETWORK) and (found := fallback(choice_in(text), rdma, case.variables)):
        yield found


def fallback(choice: NcclChoice, rdma: Rdma, variables: Mapping[str, str]) -> Finding | None:
    """A missing library or device is normal on plain Ethernet, so neither is a sign of RDMA."""
    if SOCKETS not in choice.networks or choice.nodes < 2:
        return None
    variables = {**variables, **choice.variables}
    seen = _sign_of_rdma(choice, rdma)
    was_meant = "NCCL_IB_HCA" in variables and rdma.ports is None and not _turned_off(variables)
    if not (seen or was_meant):
        return None
    reason, step = _reason(choice, rdma, variables)
    return NETWORK_FALLBACK.finding(
        f"NCCL uses TCP sockets between the nodes, although {seen or 'NCCL_IB_HCA asks for RDMA'}. "
        f"{reason}",
        step,
        confidence="confirmed" if seen else "likely",
        alternative=None if seen else "If these nodes have only Ethernet, unset NCCL_IB_HCA.",
    )


def _sign_of_rdma(choice: NcclChoice, rdma: Rdma) -> str | None:
    interfaces = [*choice.socket_interfaces, choice.bootstrap and choice.bootstrap.name]
    if ports := fabric_ports(rdma):
        return f"this node has RDMA ports ({described(ports)})"
    if choice.lacks_device_file:
        return "there is an RDMA device"
    if any(name.startswith("IB") for name in choice.networks):
        return "it uses RDMA elsewhere in this output"
    if any(name and IP_OVER_INFINIBAND.match(name) for name in interfaces):
        return "there is an InfiniBand interface"
    return None


def _turned_off(variables: Mapping[str, str]) -> str | None:
    if variables.get("NCCL_IB_DISABLE", "0") not in ("", "0"):
        return "NCCL_IB_DISABLE"
    return "NCCL_NET" if variables.get("NCCL_NET", "").lower() == SOCKETS.lower() else None


def _reason(choice: NcclChoice, rdma: Rdma, variables: Mapping[str, str]) -> tuple[str, str | None]:
    ports = fabric_ports(rdma)
    if name := _turned_off(variables):
        return f"{name} turns RDMA off.", f"Unset {name} on every node. Look in /etc/nccl.conf too."
    if choice.lacks_library:
        step = "Install libibverbs1 and ibverbs-providers (or rdma-core) where the job runs."
        return "The library libibverbs is missing.", step
    if choice.lacks_device_file or (ports and all(port.can_be_opened is False for port in ports)):
        step = (
            "Give the container /dev/infiniband: --device=/dev/infiniband in Docker, or the "
            "cluster's RDMA resource in Kubernetes. Outside a container, load the module ib_uverbs."
        )
        return "The devices in /dev/infiniband are missing, or may not be opened.", step
    if "NCCL_IB_HCA" in variables:
        step = "Compare NCCL_IB_HCA with what ibv_devinfo lists where the job runs, or unset it."
        return "NCCL found no active port that NCCL_IB_HCA allows.", step
    if choice.lacks_memlock or (
        rdma.memlock_kib is not None and rdma.memlock_kib <= LOW_MEMLOCK_KIB
    ):
        step = "Lift it with `ulimit -l unlimited` (Docker: --ulimit memlock=-1)."
        return "The limit on locked memory is too low for RDMA.", step
    if any(map(is_efa, ports)):
        step = "Install aws-ofi-nccl, and put its folder on LD_LIBRARY_PATH."
        return "EFA needs a plugin, which NCCL did not start.", step
    return "NCCL found no RDMA port that it can use.", None
