"""Shorter waits, for tests of hangs. The fixture `short_limits` applies them."""

SHORT = {"MIN_TIMEOUT_S": 1, "MACHINE_PROBE_S": 1.5, "SENSORS_S": 1.5, "CHECK_RESERVE_S": 1.0}
# Enough for the stand-in torch or a quick check to reach its hang, also on a busy machine.
HANG_S = 2

# The command line, with the same limits.
PROGRAM = f"""
from kernodeck._cli import main
from kernodeck._model import limits

vars(limits).update({SHORT!r})
main()
"""
