"""sysfs with RDMA cards."""

PORT = {
    "ports/1/state": "4: ACTIVE",
    "ports/1/rate": "400 Gb/sec (4X NDR)",
    "ports/1/link_layer": "InfiniBand",
    "device/numa_node": "0",
}
DOWN = {"ports/1/state": "1: DOWN", "ports/1/rate": "10 Gb/sec (4X SDR)"}
ETHERNET = {"ports/1/link_layer": "Ethernet", "ports/1/rate": "200 Gb/sec (4X HDR)"}
GPU = {"vendor": "0x10de", "class": "0x030200", "numa_node": "0"}


def fabric():
    return {f"mlx5_{number}": {} for number in range(8)}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n", encoding="utf-8")


def tree(root, devices):
    """Each device is given as the files in which it differs from PORT, and its `pci` address."""
    put(root / "sys/bus/pci/devices/0000:18:00.0", GPU)
    for number, (name, changes) in enumerate(devices.items()):
        files, folder = {**PORT, **changes}, root / "sys/class/infiniband" / name
        card = root / "sys/devices" / files.pop("pci", f"0000:{number + 32:02x}:00.0")
        card.mkdir(parents=True)
        folder.mkdir(parents=True)
        (folder / "device").symlink_to(card)
        put(folder, files)
        put(root, {f"sys/class/infiniband_verbs/uverbs{number}/ibdev": name})
        put(root, {f"dev/infiniband/uverbs{number}": ""})
    return root
