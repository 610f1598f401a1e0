"""What NCCL says of the network that it chose, with NCCL_DEBUG=INFO."""

from typing import NamedTuple

from kernodeck._model.network import Interface
from kernodeck._text.phrases import Text, pattern

SOCKETS = "Socket"
NETWORK = pattern(("Using network", r"NCCL INFO Using network (\w[\w ]{0,30})"))
HOST = pattern(("Using network", r"([\w.-]{1,64}):\d{1,9}:\d{1,9} \[\d{1,3}\] NCCL INFO Using net"))
NODES = pattern(("nNodes", r"nRanks \d{1,7} nNodes (\d{1,6})"))
BOOTSTRAP = pattern(("Bootstrap", r"Bootstrap ?: Using (?:\[0\])?([\w.-]{1,15}):([\da-f.:]{2,45})"))
SOCKET_INTERFACES = pattern(("NET/Socket", r"(?:Using|>) \[\d{1,2}\]([\w.-]{1,15}):"))
RDMA_PORTS = pattern(("NET/IB", r"\[\d{1,2}\](\w{1,64}):\d{1,2}/(IB|RoCE)"))
GPU_DIRECT = pattern(("GDRDMA", r"via NET/[^\n]{1,50}/GDRDMA"))
# Without the `.1`, the later wording is only of its first try.
NO_LIBRARY = pattern("Failed to open libibverbs.so", "not open libibverbs.so.1")
UNOPENED = pattern("NET/IB : Unable to open device")
LOW_MEMLOCK = pattern("libibverbs: Warning: RLIMIT_MEMLOCK is")
NO_INTERFACE = pattern("no socket interface found")
VARIABLE = pattern(
    (
        "NCCL INFO NCCL_",
        r"INFO (NCCL_(?:IB_DISABLE|IB_HCA|NET)) set (?:by environment )?to (\S{1,200})",
    )
)


class NcclChoice(NamedTuple):
    networks: tuple[str, ...]  # IB includes RoCE. A plugin has a name of its own.
    nodes: int
    bootstrap: Interface | None  # For starting up, also where the data goes over RDMA.
    socket_interfaces: tuple[str, ...]
    rdma_ports: dict[str, str]  # Each device, with IB or RoCE.
    has_gpu_direct: bool
    lacks_library: bool
    lacks_device_file: bool
    lacks_memlock: bool
    lacks_interface: bool
    variables: dict[str, str]

    @property
    def transport(self) -> str | None:
        """In the words of a user."""
        if not self.networks or SOCKETS in self.networks:
            return "TCP" if self.networks else None
        name = self.networks[0]
        if name.startswith("IB"):
            name = "RoCE" if "RoCE" in self.rdma_ports.values() else "InfiniBand"
        return f"{name} with GPUDirect" if self.has_gpu_direct else name


def choice_in(text: Text) -> NcclChoice:
    bootstrap = text.first(BOOTSTRAP)
    # Older releases do not count the nodes. Each line starts with its host's name.
    counts = [int(count) for count in text.values(NODES)] or [len(text.values(HOST))]
    return NcclChoice(
        networks=tuple(dict.fromkeys(name.strip() for name in text.values(NETWORK))),
        nodes=max(counts),
        bootstrap=Interface(bootstrap.match[1], bootstrap.match[2]) if bootstrap else None,
        socket_interfaces=tuple(text.values(SOCKET_INTERFACES)),
        rdma_ports={found.match[1]: found.match[2] for found in text.find(RDMA_PORTS)},
        has_gpu_direct=text.has(GPU_DIRECT),
        lacks_library=text.has(NO_LIBRARY),
        lacks_device_file=text.has(UNOPENED),
        lacks_memlock=text.has(LOW_MEMLOCK),
        lacks_interface=text.has(NO_INTERFACE),
        variables={found.match[1]: found.match[2].rstrip(".") for found in text.find(VARIABLE)},
    )
