"""Checks on a timer, and keeps the answers that `serve` gives."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from kernodeck._check.health import health_of
from kernodeck._formats import json, prometheus
from kernodeck._formats.health_line import line, passed
from kernodeck._gpu.usable_gpus import usable_gpus
from kernodeck._health.history import Faults, Trends
from kernodeck._health.shared_check import Result, SharedCheck

TEXT, JSON = "text/plain; charset=utf-8", "application/json"


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class _Latest(NamedTuple):
    """Replaced whole, so that a request never sees half of an update and needs no lock."""

    at: float
    ready: bool
    line: str
    report: bytes | None
    metrics: dict[bool, bytes]  # By whether the server is ready when it is asked.


class Monitor:
    def __init__(
        self,
        probe: SharedCheck,
        interval_s: float,
        stale_after_s: float,
        threshold: int,
        strict: bool,
        log: Callable[[str], None],
    ) -> None:
        self._probe, self._interval_s, self._stale_after_s = probe, interval_s, stale_after_s
        self._threshold, self._strict, self._log = threshold, strict, log
        self._counts: Counter[str] = Counter()
        self._trends, self._faults = Trends(), Faults()
        self._failures = 0
        self._verdict: tuple[str, bool] | None = None
        self._latest = _Latest(
            time.monotonic(), False, "starting: no result yet\n", None, self._metrics([])
        )

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            result = self._probe.result(0, stop)
            if not stop.is_set():
                self.record(result)
                stop.wait(self._interval_s)

    def record(self, result: Result) -> None:
        growth = self._trends.add(usable_gpus(result.report._evidence), time.monotonic())
        findings = (*result.report.findings, *(f for grown in growth for f in grown.findings()))
        with_history = self._faults.added_to(replace(result.report, findings=findings))
        health = health_of(with_history, self._strict)
        self._counts[health.code] += 1
        self._failures = 0 if health.healthy else self._failures + 1
        # The threshold keeps a server ready. It never makes one so.
        is_excused = self._failures < self._threshold and not self._faults.saw_a_wrong_result
        ready = health.healthy or (self._is_ready() and is_excused)
        if (health.code, ready) != self._verdict:
            self._verdict = (health.code, ready)
            said = health.finding.summary if health.finding else passed(health.report)
            state = "ready" if ready else "not ready"
            if ready and self._failures:
                state = f"still ready (failure {self._failures} of {self._threshold})"
            self._log(f"{state}: {health.code}: {said}")
        report = json.render(health.report.to_dict()).encode()
        sample = prometheus.Sample(health, result.finished_at, result.duration_s, growth=growth)
        self._latest = _Latest(
            time.monotonic(), ready, line(health), report, self._metrics([sample])
        )

    def _metrics(self, samples: list[prometheus.Sample]) -> dict[bool, bytes]:
        return {
            ready: prometheus.render(samples, prometheus.Server(ready, self._counts)).encode()
            for ready in (True, False)
        }

    def _is_stale(self, latest: _Latest) -> bool:
        return time.monotonic() - latest.at > self._stale_after_s

    def _is_ready(self) -> bool:
        return self._latest.ready and not self._is_stale(self._latest)

    def answer(self, path: str) -> Answer:
        latest = self._latest
        stale = self._is_stale(latest)
        ready = latest.ready and not stale
        if path == "/livez":
            return Answer(200, TEXT, b"ok\n")
        if path == "/readyz":
            text = "stale: no recent result\n" if stale else latest.line
            return Answer(200 if ready else 503, TEXT, text.encode())
        if path == "/metrics":
            return Answer(200, prometheus.CONTENT_TYPE, latest.metrics[ready])
        if path == "/report" and latest.report:
            return Answer(200, JSON, latest.report)
        if path == "/report":
            return Answer(503, TEXT, latest.line.encode())
        return Answer(404, TEXT, b"Try /livez, /readyz, /metrics or /report.\n")
