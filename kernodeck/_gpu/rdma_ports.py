"""Which of a node's RDMA ports are there for collectives."""

from collections import Counter

from kernodeck._model.network import Rdma, RdmaPort

FABRICS = {"InfiniBand": "InfiniBand", "Ethernet": "RoCE"}


def fabric_ports(rdma: Rdma) -> list[RdmaPort]:
    """The active ones, without those for management or storage. Many are down by design."""
    ports = [
        port
        for port in rdma.ports or ()
        if not port.manages_nvswitch
        and not (port.has_default_route and port.link_layer == "Ethernet")
    ]
    # In a guest, virtual functions may be all there is. So may a card on the other socket.
    ports = [port for port in ports if not port.is_virtual] or ports
    ports = [port for port in ports if not port.is_far_from_gpus] or ports
    return [port for port in ports if port.state in ("ACTIVE", "ACTIVE_DEFER")]


def is_efa(port: RdmaPort) -> bool:
    return port.device.startswith(("efa", "rdmap")) and port.link_layer not in FABRICS


def described(ports: list[RdmaPort]) -> str:
    """Such as `7 x 400 Gb/s InfiniBand, 1 x 200 Gb/s InfiniBand`."""

    def kind(port: RdmaPort) -> str:
        fabric = "EFA" if is_efa(port) else FABRICS.get(port.link_layer or "", "RDMA")
        return f"{port.rate_gbit:g} Gb/s {fabric}" if port.rate_gbit else fabric

    kinds = Counter(map(kind, sorted(ports, key=lambda port: (-(port.rate_gbit or 0), kind(port)))))
    return ", ".join(f"{count} x {name}" for name, count in kinds.items()) or "none"
