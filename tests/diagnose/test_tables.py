import re

import pytest

from kernodeck._gpu import tables


def test_each_row_says_where_it_was_read():
    data = tables.data()
    rows = [row for table in data.values() if isinstance(table, list) for row in table]
    assert {row["read_from"] for row in rows} == set(data["read_from"])
    assert {row["source"] for row in rows} == set(data["sources"])
    assert [name for name in data if not isinstance(data[name], list)] == [
        "date",
        "read_from",
        "sources",
    ]


@pytest.mark.parametrize(
    ("torch", "cuda", "capability", "on_linux", "on_windows"),
    [
        ("2.7.1", "12.8", "6.1", False, True),
        ("2.8.0", "12.8", "6.1", False, True),
        ("2.9.0", "12.8", "6.1", False, False),
        ("2.8.0", "12.6", "5.2", True, False),
        ("2.7.1", "11.8", "3.7", False, True),
    ],
)
def test_windows_has_architectures_of_its_own(torch, cuda, capability, on_linux, on_windows):
    built = (tables.architectures(torch, cuda, "x86_64", system) for system in ("Linux", "Windows"))
    assert [tables.has_kernels(archs, capability) for archs in built] == [on_linux, on_windows]


@pytest.mark.parametrize(
    ("arch", "capability", "cuda", "runs"),
    [
        ("sm_86", "8.9", None, True),
        ("sm_86", "8.0", None, False),
        ("sm_120", "12.1", None, True),
        ("sm_100", "12.0", None, False),
        ("sm_100a", "10.3", None, False),
        ("sm_80", "8.7", "13.0", False),
        ("sm_80", "8.7", "13.2", True),
        ("sm_50", "5.3", "13.2", False),
    ],
)
def test_which_kernels_run_where(arch, capability, cuda, runs):
    assert tables.has_kernels([arch], capability, cuda) == runs


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("RTX 2050", "8.6"),
        ("MX570", "8.6"),
        ("RTX 4000 SFF Ada", "8.9"),
        ("RTX PRO 6000D", "12.0"),
        ("Quadro T2000", "7.5"),
        ("T1200", "7.5"),
        ("T4G", "7.5"),
        ("L2", "8.9"),
        ("RTX 3050 A Laptop GPU", "8.9"),
        ("RTX 3050 Laptop GPU", "8.6"),
        ("L2 cache", None),
    ],
)
def test_cards_by_name(name, capability):
    assert tables.capability_of(f"NVIDIA {name}") == capability
    assert bool(re.search(rf"\b({tables.card_names()})\b", f"NVIDIA {name}")) == bool(capability)


@pytest.mark.parametrize(
    ("device", "capability", "last_driver"),
    [
        pytest.param(0x104A, "2.0", 390, id="GT 610"),
        pytest.param(0x128B, "3.5", 470, id="GT 710"),
        pytest.param(0x102D, "3.7", 470, id="K80"),
        pytest.param(0x13C2, "5.0", 580, id="GTX 970"),
        pytest.param(0x1B80, "6.1", 580, id="GTX 1080"),
        pytest.param(0x1F08, "7.5", None, id="RTX 2060"),
        pytest.param(0x10F9, None, None, id="its audio function"),
    ],
)
def test_cards_by_pci_id(device, capability, last_driver):
    assert tables.generation_of(device) == capability
    assert tables.last_driver(capability) == last_driver


def test_intels_host_bridges_are_not_gpus():
    assert all(tables.is_listed("intel_devices", i) for i in (0x0B69, 0x0B6E, 0x7D55, 0xE20B))
    assert not any(tables.is_listed("intel_devices", i) for i in (0x7D1A, 0x7D35, 0x6400, 0xB001))
