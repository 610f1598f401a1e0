"""A rank's snapshot thread reads the main thread while that runs."""

import subprocess
import sys

from tests.support import ROOT

# The collector runs often, its finalizers give the GIL away, and the main thread's frames come
# and go. Python 3.11 crashes or hangs within a few hundred plain reads of them.
PROGRAM = """
import gc, threading, time
from probe_worker.watch import other_thread

class Garbage:
    def __init__(self):
        self.itself = self
    def __del__(self):
        time.sleep(0.001)

def descend(depth):
    return descend(depth - 1) if depth else time.sleep(0)

def read():
    for _ in range(1000):
        time.sleep(0.0005)
        Garbage()
        functions.update(frame["function"] for frame in other_thread.look(main, other_thread.described))
        errors.add(repr(other_thread.handled_exception(main)))

main, functions, errors = threading.get_ident(), set(), set()
gc.set_threshold(30, 11, 12)
try:
    raise KeyError("handled")
except KeyError:
    reader = threading.Thread(target=read)
    reader.start()
    while reader.is_alive():
        for depth in range(0, 400, 7):
            descend(depth)
print("descend" in functions, errors, gc.get_threshold()[:2], gc.isenabled())
"""


def test_reading_a_running_thread_harms_nothing():
    command = [sys.executable, "-c", PROGRAM]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert result.stdout == "True {\"KeyError('handled')\"} (30, 11) True\n", result
