"""Tells the user what happens, and gets their consent."""

import signal
import sys
import threading
from contextlib import suppress

import click

from kernodeck._formats import job_text
from kernodeck._formats import text as check_text
from kernodeck._model.program import ProgramReport
from kernodeck._model.report import Report
from kernodeck._model.text import printable
from kernodeck._terminal.output import Terminal


class Dialogue:
    def __init__(self, terminal: Terminal, cancel: threading.Event, yes: bool, dry: bool) -> None:
        self.terminal, self.cancel, self.style = terminal, cancel, terminal.style
        self._yes, self._dry = yes, dry

    def show(self, text: str) -> None:
        """With --json, standard output holds the JSON and nothing else."""
        if self.terminal.wants_text:
            self.terminal.write(f"{text}\n")
        else:
            with suppress(OSError):
                click.echo(text, err=True)

    def show_report(self, report: Report) -> None:
        if isinstance(report, ProgramReport):
            self.show(job_text.render(report, self.style).rstrip("\n"))
        else:
            self.show(check_text.render(report, self.style).rstrip("\n"))

    def show_lines(self, lines: list[str]) -> None:
        if lines:
            self.show("\n".join(["", *lines]))

    def say(self, sentences: str) -> None:
        self.show(f"\n{self.style.wrap(printable(sentences))}")

    @property
    def is_unattended(self) -> bool:
        """Whether every question would be answered with yes, unseen."""
        return self._yes and not self._dry

    def consents(self, question: str) -> bool:
        if self._dry:
            self.say("Nothing was changed, because of --dry-run.")
        elif self._yes:
            return not self.cancel.is_set()
        elif not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
            self.say("Nothing was changed: there is no terminal to ask on. Add --yes to consent.")
        else:
            return self._ask(question)
        return False

    def _ask(self, question: str) -> bool:
        # Elsewhere these signals only set `cancel`, which would not end the wait for an answer.
        numbers = (signal.SIGINT, signal.SIGTERM)
        previous = [signal.signal(number, signal.default_int_handler) for number in numbers]
        try:
            return click.confirm(f"\n{question}", err=True)
        except click.Abort:
            self.cancel.set()
            return False
        finally:
            for number, handler in zip(numbers, previous, strict=True):
                signal.signal(number, handler)
