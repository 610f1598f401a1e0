import pytest

from kernodeck._gpu import xids
from kernodeck._gpu.xids import Remedy

XID = "NVRM: Xid (PCI:0000:3b:00): "
SXID = "nvidia-nvswitch0: SXid (PCI:0000:c5:00.0): "
CHANGED = XID + "154, GPU recovery action changed from "


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (XID + "13, pid=7, name=python, Graphics Exception", Remedy.RESTART_PROGRAM),
        (XID + "45, pid=7, name=python, Ch 00000008", Remedy.NONE),
        ("[  12.5] NVRM: Xid (0000:3B:00): 79, GPU has fallen off the bus.", Remedy.REBOOT),
        (XID + "109, pid=7, name=python, errorString CTX SWITCH TIMEOUT", Remedy.RESET_GPU),
        (XID + "145, RLW_REMAP Nonfatal XC0 i0 Link 00", Remedy.NONE),
        (XID + "145, pid=7, name=Fatal, RLW_REMAP Nonfatal XC0 i0 Link 00", Remedy.NONE),
        (XID + "149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 01", Remedy.RESET_GPU),
        (CHANGED + "0x0 (None) to 0x2 (Node Reboot Required)", Remedy.REBOOT),
        (CHANGED + "0x0 (None) to 0x4 (Drain and Reset)", Remedy.RESET_GPU),
        (CHANGED + "0x1 (GPU Reset Required) to 0x0 (None)", Remedy.NONE),
        (CHANGED + "0x0 (None) to 0x2a (Something New)", Remedy.UNKNOWN),
        (XID + "173, x", Remedy.RESET_GPU),
        (XID + "175, x", Remedy.RESET_GPU),
        (XID + "999, from a later driver", Remedy.UNKNOWN),
        (SXID + "20034, Fatal, Link 30 LTSSM Fault Up", Remedy.RESET_GPU),
        (SXID + "20034, Severity 1 Engine instance 30", Remedy.NONE),
        (SXID + "12028, Non-fatal, Link 32 egress non-posted PRIV error", Remedy.NONE),
        (SXID + "23005, Fatal, Link 2", Remedy.REBOOT),
        (SXID + "31999, Fatal, Link 2", Remedy.RESET_GPU),
    ],
)
def test_what_a_line_asks_for(line, remedy):
    assert xids.parse(line).entry.remedy is remedy


@pytest.mark.parametrize("line", ["Xid 79", "NVRM: Xid (PCI:0000:3b:00): x, no number", ""])
def test_other_lines_hold_no_event(line):
    assert xids.parse(line) is None


@pytest.mark.parametrize("text", ["0000:3b:00.0", "00000000:3B:00.0", "GPU 3b:00.0: lost"])
def test_every_spelling_of_an_address_gives_one_slot(text):
    assert xids.slot(text) == xids.parse(XID + "13, x").address == "0000:3b:00"


def test_a_programs_own_xid_never_asks_anything_of_the_machine():
    own = {n: e.remedy for n, e in xids.table("xid").items() if e.subject is xids.Subject.PROGRAM}
    assert {13, 31, 43, 45, 69} <= set(own)
    assert set(own.values()) == {Remedy.NONE, Remedy.RESTART_PROGRAM}
