"""What Xids explain, in a pasted log and behind a failed check, and what they do not."""

import pytest

import kernodeck
from fixtures.hosts import Host
from kernodeck._gpu import xids
from kernodeck._rules.hardware.logged import finding_for
from tests.diagnose.recorded import card, cause, cuda_error, driver
from tests.explain.support import explain

XID = "NVRM: Xid (PCI:0000:01:00): "
SXID = "nvidia-nvswitch0: SXid (PCI:0000:c5:00.0): "
TO_REBOOT = XID + "154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"
TO_RESET = XID + "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
RECOVERED = XID + "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
LAUNCH_FAILED = "CUDA error: unspecified launch failure"
HOURS = 3600


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([XID + "48, DBE"], ("ecc_error", "error", "inspect_hardware", "hardware")),
        ([XID + "63, Row Remapper"], ("gpu_needs_reset", "warning", "reset_gpu", "hardware")),
        ([XID + "64, x", TO_RESET], ("memory_failing", "error", "inspect_hardware", "hardware")),
        ([XID + "74, NVLink: fatal error"], ("nvlink_down", "error", "reset_gpu", "hardware")),
        ([XID + "92, High SBE"], ("memory_failing", "warning", "inspect_hardware", "hardware")),
        ([XID + "94, Contained"], ("ecc_error", "error", "investigate", "environment")),
        ([XID + "31, MMU Fault"], ("compute_failed", "error", "change_code", "program")),
        ([XID + "54, Power"], ("gpu_throttled", "warning", "inspect_hardware", "hardware")),
        ([XID + "119, Timeout", TO_REBOOT], ("gpu_needs_reset", "error", "reboot", "hardware")),
        ([XID + "79, x", TO_REBOOT], ("gpu_lost", "error", "inspect_hardware", "hardware")),
        ([TO_RESET, RECOVERED, TO_RESET], ("gpu_needs_reset", "error", "reset_gpu", "hardware")),
        ([SXID + "23005, Fatal, Link 2"], ("nvlink_down", "error", "reboot", "hardware")),
        ([RECOVERED], None),
        ([XID + "119, Timeout", TO_RESET, RECOVERED], None),
        ([XID + "145, RLW_REMAP Nonfatal XC0 i0 Link 00"], None),
        ([XID + "45, Ch 00000008"] * 672, None),
        ([SXID + "12028, Non-fatal, Link 32"], None),
    ],
)
def test_a_pasted_kernel_log(lines, expected):
    found = explain("\n".join(f"[ 81.{n}] {line}" for n, line in enumerate(lines))).findings
    assert [(f.code, f.severity, f.action, f._blame) for f in found] == (
        [expected] if expected else []
    )


def test_one_gpus_recovery_does_not_mend_another():
    other = TO_RESET.replace("0000:01", "0000:02")
    (finding,) = explain("\n".join([TO_RESET, other, RECOVERED])).findings
    assert "0000:02:00" in finding.summary


def test_every_xid_that_asks_for_something_has_a_step():
    events = [xids.Xid(n, "0000:01:00", False, True) for n in xids.table("xid")]
    events += [xids.Xid(n, "0000:c5:00", True, True) for n in xids.table("sxid")]
    idle = (xids.Remedy.NONE, xids.Remedy.UNKNOWN)
    assert [e.name for e in events if e.entry.remedy not in idle and not finding_for(e)] == []


@pytest.mark.parametrize(
    ("stage", "error", "line", "age_s", "code", "action"),
    [
        ("driver", cuda_error(999), TO_REBOOT, 20 * HOURS, "gpu_needs_reset", "reboot"),
        ("driver", cuda_error(999), RECOVERED, 60, "uvm_unavailable", "configure_host"),
        ("matmul", LAUNCH_FAILED, XID + "48, DBE", 5, "ecc_error", "inspect_hardware"),
        ("matmul", LAUNCH_FAILED, XID + "74, NVLink", 5, "nvlink_down", "reset_gpu"),
        ("matmul", LAUNCH_FAILED, XID + "109, x", 20 * HOURS, "compute_failed", "investigate"),
        ("matmul", LAUNCH_FAILED, XID + "63, x", 5, "compute_failed", "investigate"),
    ],
)
def test_the_kernel_log_behind_an_error(stage, error, line, age_s, code, action, tmp_path):
    host = Host(tmp_path).nvidia().kernel_log(line, age_s=age_s)
    finding = cause(stage, error, host, libcuda=driver(init=999 if stage == "driver" else 0))
    assert (finding.code, finding.action) == (code, action)


def test_an_old_xid_does_not_turn_a_gpu_in_use_into_a_fault(tmp_path):
    host = Host(tmp_path).nvidia().kernel_log(XID + "109, CTX SWITCH TIMEOUT", age_s=20 * HOURS)
    finding = cause("allocate", BUSY, host, libcuda=driver(gpus=[card(compute_mode=3)]))
    assert (finding.code, finding.action) == ("device_busy", "free_gpu")


def test_the_lines_after_a_lost_gpu_do_not_hide_it(tmp_path):
    noise = (f"NVRM: _issueRpcAndWait: rpcSendMessage failed {n}" for n in range(100))
    host = Host(tmp_path).nvidia().kernel_log(XID + "79, GPU has fallen off the bus.", *noise)
    assert cause("matmul", LAUNCH_FAILED, host, libcuda=driver()).code == "gpu_lost"


def test_a_printed_xid_gives_the_reset_command_its_card():
    first = kernodeck.explain("NVRM: Xid (PCI:0000:ca:00): 175, x").findings[0]
    assert (first.code, "--gpu-reset -i 0000:ca:00.0)" in first.fix) == ("gpu_needs_reset", True)
    less_memory = kernodeck.explain("NVRM: Xid (PCI:0000:ca:00): 168, x").findings[0]
    assert (less_memory.code, less_memory.severity) == ("memory_failing", "warning")


def test_a_segfault_in_a_gpu_library_names_it():
    line = "python[7]: segfault at 7f00 ip 00007f10 sp 00007f20 error 4 in libnccl.so.2[7f00+d300]"
    (finding,) = kernodeck.explain(line).findings
    assert (finding.code, "inside libnccl." in finding.summary) == ("program_crash", True)
