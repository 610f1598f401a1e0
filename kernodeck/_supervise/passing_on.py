"""Passes the signals that kernodeck receives on to the command, so that each arrives once.

A signal that went to our whole process group, or to every process of a scheduler's job, has
reached the command already. The witness tells which did: it is an idle shell in that group, and
prints the number of each signal that it gets.
"""

import os
import select
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

assert sys.platform != "win32"

# `timeout` signals its child and then the child's group, and systemd one process after another.
SENDER_S = 0.1
ANSWER_S = 1.0  # On a busy machine, so much may lie between the witness's signal and ours.
# It answers each line with 0. A signal makes `read` fail, as the end of its input does.
LOOP = 'while :; do got=; if read -r line; then echo 0; elif [ -z "$got" ]; then exit; fi; done'


class Witness:
    def __init__(self, numbers: Iterable[int]) -> None:
        traps = "".join(f"trap 'got=1; echo {number}' {number}; " for number in map(int, numbers))
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", traps + LOOP],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._shell.stdin
        assert self._shell.stdout
        self.fds = self._questions, self._answers = (
            self._shell.stdin.fileno(),
            self._shell.stdout.fileno(),
        )
        self.seen: list[tuple[float, int]] = []  # When, and which signal.
        self.catch_up()

    def listen(self, wait_s: float = 0) -> bool:
        """Returns whether it has answered a question, or has gone."""
        if not select.select([self._answers], [], [], wait_s)[0]:
            return False
        numbers = [int(word) for word in os.read(self._answers, 1 << 16).split()]
        self.seen += [(time.monotonic(), number) for number in numbers if number]
        return not numbers or 0 in numbers

    def catch_up(self) -> None:
        """Wait until it has told of every signal so far."""
        deadline = time.monotonic() + ANSWER_S
        with suppress(BrokenPipeError):
            os.write(self._questions, b"\n")
        while (left_s := deadline - time.monotonic()) > 0 and not self.listen(left_s):
            pass

    def close(self) -> None:
        with self._shell:
            self._shell.kill()


class Forwarder:
    """Runs in the keeper, so that nothing that kernodeck is busy with can delay a signal."""

    def __init__(self, source: int, witness: Witness, pid: int, group: int) -> None:
        """`source` has a byte for each signal of kernodeck's, and `group` is kernodeck's."""
        self._source, self._witness, self._pid, self._group = source, witness, pid, group
        self._waiting: list[tuple[float, int]] = []
        witness.catch_up()
        witness.seen.clear()  # These came before the command was there.

    def work(self) -> None:
        self._take_in()
        while self._waiting and time.monotonic() - self._waiting[0][0] >= SENDER_S:
            self._witness.catch_up()
            self._take_in()
            with suppress(OSError):
                self._settle_the_first()
        since = (self._waiting[0][0] if self._waiting else time.monotonic()) - ANSWER_S
        self._witness.seen = [one for one in self._witness.seen if one[0] > since]

    def _take_in(self) -> None:
        self._witness.listen()
        with suppress(BlockingIOError):
            self._waiting += [(time.monotonic(), number) for number in os.read(self._source, 4096)]

    def _settle_the_first(self) -> None:
        number = self._waiting.pop(0)[1]
        sightings = [one for one in self._witness.seen if one[1] == number]
        if sightings:
            # Those that came in the same moment are one signal, as the kernel would make them.
            echoes = [one for one in self._waiting if one[1] == number]
            self._waiting = [one for one in self._waiting if one not in echoes]
            for sighting in sightings[: 1 + len(echoes)]:
                self._witness.seen.remove(sighting)
        if not sightings or os.getpgid(self._pid) != self._group:
            os.kill(self._pid, number)
