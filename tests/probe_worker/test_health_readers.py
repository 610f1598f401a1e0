"""The worker's readers of NVML, of amdgpu's files and of the kernel log."""

import ctypes
import dataclasses
import json
import os
import subprocess
import sys

import pynvml
import pytest

from fixtures import simgpu
from fixtures.hosts import Host
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.loading import load
from kernodeck._model.report import to_data
from probe_worker.machine import gpu_health, host, linux_kernel, nvml, nvml_health
from tests.support import ROOT, simulator

LAYOUTS = [
    (nvml_health.FieldValue, pynvml.c_nvmlFieldValue_t, None),
    (nvml_health.Value, pynvml.c_nvmlValue_t, None),
    (nvml.Process, pynvml.c_nvmlProcessInfo_v2_t, None),
    (nvml_health.Temperature, pynvml.c_nvmlTemperature_v1_t, pynvml.nvmlTemperature_v1),
    (
        nvml_health.SramErrors,
        pynvml.c_nvmlEccSramErrorStatus_v1_t,
        pynvml.nvmlEccSramErrorStatus_v1,
    ),
    (nvml_health.Memory, pynvml.c_nvmlMemory_v2_t, pynvml.nvmlMemory_v2),
    (nvml_health.Repairs, pynvml.c_nvmlRepairStatus_t, pynvml.nvmlRepairStatus_v1),
    (nvml_health.Fabric, pynvml.c_nvmlGpuFabricInfo_v2_t, pynvml.nvmlGpuFabricInfo_v2),
]


def members(layout):
    """The offset and the C type of each number in it."""
    for name, kind in layout._fields_:
        item = kind._type_ if issubclass(kind, ctypes.Array) else kind
        for number in range(getattr(kind, "_length_", 1)):
            offset = getattr(layout, name).offset + number * ctypes.sizeof(item)
            yield offset, getattr(item, "_type_", ctypes.sizeof(item))


@pytest.mark.parametrize(("ours", "nvidias", "version"), LAYOUTS)
def test_layouts_are_nvidias(ours, nvidias, version):
    expected = dict(members(nvidias))
    if ours is nvml_health.Fabric:  # The state is one byte in nvml.h, and is padded to four.
        expected[nvidias.state.offset] = "B"
    assert (dict(members(ours)), ctypes.sizeof(ours)) == (expected, ctypes.sizeof(nvidias))
    if version:
        assert nvml_health.versioned(ours, version >> 24).version == version


def test_constants_are_nvidias():
    names = {
        "MEMORY_TEMPERATURE": "FI_DEV_MEMORY_TEMP",
        "LINK_COUNT": "FI_DEV_NVLINK_LINK_COUNT",
        "LINK_STATE": "FI_DEV_NVLINK_GET_STATE",
        "FAILED_LINK_RECOVERIES": "FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS",
        "RETIRED_SINGLE_BIT": "FI_DEV_RETIRED_SBE",
        "RETIRED_DOUBLE_BIT": "FI_DEV_RETIRED_DBE",
        "RETIREMENT_PENDING": "FI_DEV_RETIRED_PENDING",
        "RECOVERY_ACTION": "FI_DEV_GET_GPU_RECOVERY_ACTION",
        "UNCORRECTED": "MEMORY_ERROR_TYPE_UNCORRECTED",
        "LIFETIME": "AGGREGATE_ECC",
        "SLOWDOWN_THRESHOLD": "TEMPERATURE_THRESHOLD_SLOWDOWN",
        "MEMORY_THRESHOLD": "TEMPERATURE_THRESHOLD_MEM_MAX",
        "GPU_THRESHOLD": "TEMPERATURE_THRESHOLD_GPU_MAX",
        "RECOVERIES": "NVLINK_ERROR_DL_RECOVERY",
        "FLIT_CRC": "NVLINK_ERROR_DL_CRC_FLIT",
        "DATA_CRC": "NVLINK_ERROR_DL_CRC_DATA",
        "SM_CLOCK": "CLOCK_SM",
        "VIRTUAL_GPU": "GPU_VIRTUALIZATION_MODE_VGPU",
        "PASSED_THROUGH": "GPU_VIRTUALIZATION_MODE_PASSTHROUGH",
        "DEGRADED_BANDWIDTH": "GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW",
        "ROUTE_UNHEALTHY": "GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY",
        "ACCESS_TIMEOUT": "GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY",
        "INCORRECT_CONFIGURATION": "GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION",
        "GPU_IS_LOST": "ERROR_GPU_IS_LOST",
        "RESET_REQUIRED": "ERROR_RESET_REQUIRED",
    }
    assert {ours: getattr(nvml_health, ours) for ours in names} == {
        ours: getattr(pynvml, f"NVML_{theirs}") for ours, theirs in names.items()
    }


BOTH_READERS = """
import ctypes, json, pynvml as n
from probe_worker.machine import gpu_health
n.nvmlInit()
h = n.nvmlDeviceGetHandleByIndex(1)
sram, fabric = n.c_nvmlEccSramErrorStatus_v1_t(), n.c_nvmlGpuFabricInfo_v2_t()
n.nvmlDeviceGetSramEccErrorStatus(h, ctypes.byref(sram))
n.nvmlDeviceGetGpuFabricInfoV(h, ctypes.byref(fabric))
recovery, heat = (v.value.uiVal for v in n.nvmlDeviceGetFieldValues(h, [230, 82]))
rows = n.nvmlDeviceGetRemappedRows(h)
print(json.dumps([gpu_health.find(n.nvmlDeviceGetUUID(h)).everything(), {
    "recovery_action": recovery,
    "memory_temperature_c": heat,
    "temperature_c": n.nvmlDeviceGetTemperatureV(h, n.NVML_TEMPERATURE_GPU),
    "max_temperature_c": n.nvmlDeviceGetTemperatureThreshold(h, n.NVML_TEMPERATURE_THRESHOLD_GPU_MAX),
    "power_w": n.nvmlDeviceGetPowerUsage(h) / 1000,
    "power_limit_w": n.nvmlDeviceGetEnforcedPowerLimit(h) / 1000,
    "utilization_percent": n.nvmlDeviceGetUtilizationRates(h).gpu,
    "clock_limits": ["power_brake"] if n.nvmlDeviceGetCurrentClocksEventReasons(h)
        == n.nvmlClocksEventReasonHwPowerBrakeSlowdown else None,
    "pcie_width": n.nvmlDeviceGetCurrPcieLinkWidth(h),
    "pcie_replays": n.nvmlDeviceGetPcieReplayCounter(h),
    "ecc_corrected": n.nvmlDeviceGetTotalEccErrors(h, 0, n.NVML_VOLATILE_ECC),
    "ecc_uncorrected_lifetime": n.nvmlDeviceGetTotalEccErrors(h, 1, n.NVML_AGGREGATE_ECC),
    "rows_remapped_corrected": rows[0],
    "rows_remapped_uncorrected": rows[1],
    "remap_pending": rows[2],
    "remap_failed": rows[3],
    "sram_threshold_exceeded": sram.bThresholdExceeded,
    "repair_pending": n.nvmlDeviceGetRepairStatus(h)[0],
    "nvlink_errors": n.nvmlDeviceGetNvLinkErrorCounter(h, 0, n.NVML_NVLINK_ERROR_DL_REPLAY),
    "fabric": {(n.NVML_GPU_FABRIC_STATE_COMPLETED, 0, 9): "degraded"}[
        fabric.state, fabric.status, fabric.healthMask],
}]))
"""


def on_simulator(code, scenario, **settings):
    env = {**os.environ, **simgpu.variables(scenario, **settings)}
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.check_output(command, env=env, cwd=ROOT, timeout=60))


@simulator
def test_nvidias_bindings_and_ours_read_the_same_from_the_simulator():
    readings = (
        "recovery=4,memory-temperature=71,temperature=66,max-temperature=83,power=123500,"
        "power-limit=250000,utilization=97,clock-limits=0x80,pcie-width=8,pcie-replays=11,"
        "corrected=5000000000,lifetime-uncorrected=3,rows=2,rows-corrected=7,remap-pending=1,"
        "sram=1,repair=1,nvlinks=2,nvlink-replays=13,fabric=3,fabric-health=9"
    )
    ours, nvidias = on_simulator(BOTH_READERS, "healthy-4", HEALTH=readings.replace("=", "@1="))
    assert {name: ours[name] for name in nvidias} == nvidias
    assert (nvidias["ecc_corrected"], nvidias["temperature_c"]) == (5_000_000_000, 66)
    assert to_data(load(GpuHealth, ours)).items() >= ours.items()  # The model drops nothing.


TWO_PROCESSES = """
import fcntl, json, os
from probe_worker.machine import gpu_health
locks = [open(f"{os.environ['SIMGPU_STATE']}/0.pid.{pid}", "w") for pid in (11, 12)]
for lock in locks:
    fcntl.flock(lock, fcntl.LOCK_EX)
print(json.dumps([(h["pid"], h["used_mib"]) for h in gpu_health.find(None, "0000:01:00.0").holders()]))
"""


@simulator
@pytest.mark.parametrize("driver", ["535.54.03", "535.86.10", "535.104.05"])
def test_the_process_list_of_each_driver(driver, tmp_path):
    found = on_simulator(TWO_PROCESSES, "healthy", DRIVER=driver, STATE=tmp_path)
    assert found == [[11, 300], [12, 300]]


def test_an_amd_card_from_its_files(tmp_path):
    Host(tmp_path).amd(90402, 110000).card_files(
        1,
        {
            "hwmon/hwmon3/temp1_input": 50000,
            "hwmon/hwmon3/temp2_input": 61000,
            "hwmon/hwmon3/temp2_crit": 100000,
            "hwmon/hwmon3/power1_input": 140000000,
            "ras/umc_err_count": "ue: 1\nce: 20",
            "ras/gfx_err_count": "ue: 0\nce: 3",
            "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : F",
            "pcie_replay_count": "not a number",
        },
    )
    instinct, radeon = (load(GpuHealth, g.everything()) for g in gpu_health.amd_gpus(str(tmp_path)))
    bare = GpuHealth(0, "amd", uuid="GPU-000000000000a001", address="0000:01:00.0")
    assert instinct == dataclasses.replace(
        bare,
        temperature_c=61,
        max_temperature_c=100,
        power_w=140,
        ecc_corrected=23,
        ecc_uncorrected=1,
        pages_retired=1,
        retirement_pending=False,
        retirement_failed=True,
    )
    assert radeon == GpuHealth(1, "amd", uuid="GPU-000000000000a002", address="0000:02:00.0")


def test_an_amd_cards_link_is_the_worst_up_to_its_slot(tmp_path):
    tree, slot = Host(tmp_path).amd(110000), "sys/devices/pci0/slot"
    card = tmp_path / "sys/bus/pci/devices/0000:01:00.0"
    ports = {slot: ("0x1022", 4, 8), f"{slot}/bridge": ("0x1002", 4, 8)}
    ports |= {f"{slot}/bridge/card": ("0x1002", 16, 32), "sys/devices/pci0": ("0x1022", 1, 2.5)}
    for port, (vendor, width, speed) in ports.items():
        tree.file(f"{port}/vendor", vendor).file(f"{port}/current_link_width", str(width))
        tree.file(f"{port}/current_link_speed", f"{speed:.1f} GT/s PCIe")
    card.rename(tmp_path / "replaced")
    card.symlink_to(tmp_path / slot / "bridge/card")
    sensors = gpu_health.amd_gpus(str(tmp_path))[0].sensors()
    assert (sensors["pcie_generation"], sensors["pcie_width"]) == (3, 4)


def test_the_partitions_of_an_amd_card_have_its_sensors(tmp_path):
    tree = Host(tmp_path).amd(90402).card_files(1, {"ras/umc_err_count": "ue: 1"})
    properties = "gfx_target_version 90402\nlocation_id 259\ndomain 0\nunique_id 40961"
    tree.file("sys/devices/virtual/kfd/kfd/topology/nodes/2/properties", properties)
    read = [gpu.everything() for gpu in gpu_health.amd_gpus(str(tmp_path))]
    assert [(one["address"], one["ecc_uncorrected"]) for one in read] == [("0000:01:00.0", 1)] * 2


@pytest.mark.parametrize(("lanes", "width"), [("8", 8), ("255", None), ("0", None)])
def test_the_width_of_a_slot(lanes, width, tmp_path):
    tree = Host(tmp_path).file("sys/devices/port/max_link_width", lanes)
    tree.file("sys/devices/port/card/max_link_width", "16")
    (tmp_path / "sys/bus/pci/devices/0000:01:00.0").symlink_to(tmp_path / "sys/devices/port/card")
    assert host.slot_width(str(tmp_path), "0000:01:00.0") == width


def test_a_flood_does_not_push_the_fault_out_of_the_kernel_log(tmp_path):
    lost = "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."
    switch = "nvidia-nvswitch0: SXid (PCI:0000:c5:00.0): 20034, "
    flood = [f"NVRM: Xid (PCI:0000:02:00): 95, pid={n}, Uncontained" for n in range(5000)]
    noise = [f"NVRM: _issueRpcAndWait: rpcSendMessage failed, sequence {n}" for n in range(500)]
    lines = [lost, switch + "Fatal, Link 30", switch + "Severity 1"]
    Host(tmp_path).kernel_log(*lines, *flood, *noise)
    kept = [line["text"] for line in linux_kernel.driver_log(str(tmp_path))]
    assert kept == [*lines, flood[-1], *noise[-40:]]


class WindowsDevices:
    """Windows' configuration manager, for devices given as (vendor, device, class)."""

    def __init__(self, *devices):
        self.classes = {rf"PCI\VEN_{v}&DEV_{d}&REV_A1\4&1": kind for v, d, kind in devices}
        self.names = "\0".join(self.classes) + "\0\0"

    def CM_Get_Device_ID_List_SizeW(self, size, *_):
        size._obj.value = len(self.names)

    def CM_Get_Device_ID_ListW(self, _, names, *__):
        names[:] = self.names

    def CM_Locate_DevNodeW(self, node, name, _):
        node._obj.value = list(self.classes).index(name)

    def CM_Get_DevNode_Registry_PropertyW(self, node, _, __, ids, *___):
        if kind := list(self.classes.values())[node.value]:
            text = f"PCI\\VEN_10DE\0PCI\\CC_{kind}00\0PCI\\CC_{kind}\0"
            ids[: len(text)] = text


def test_on_windows_only_display_controllers_are_gpus():
    audio, bridge = ("10DE", "10F9", "0403"), ("8086", "7D1A", "0600")
    assert host.windows_gpus(WindowsDevices(audio, bridge, ("10DE", "1F08", "0302"))) == [
        {"vendor": "nvidia", "device": 0x1F08}
    ]
    assert host.windows_gpus(WindowsDevices(bridge)) == []
    assert host.windows_gpus(WindowsDevices(("10DE", "1F08", None))) is None
