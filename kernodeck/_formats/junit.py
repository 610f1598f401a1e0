"""JUnit XML for CI: a suite for each target, a case for each stage. Shareable values alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kernodeck._model.batch import Batch, Entry
from kernodeck._model.report import Finding
from kernodeck._model.text import printable

COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class TestCase:
    name: str
    seconds: float | None = None
    failures: Sequence[Finding] = ()
    is_error: bool = False  # kernodeck's own failure, as opposed to the target's.
    skipped: str | None = None  # The reason.


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[TestCase]
    findings: Sequence[Finding]  # Those that are no errors become its output.


def render(batch: Batch) -> str:
    return document([Suite(e.name, list(_stages(e)), e.report.findings) for e in batch.entries])


def _stages(entry: Entry) -> Iterator[TestCase]:
    report = entry.report
    stages = [(s.name, s.status, s.duration_s, s.reason) for s in report.stages]
    if not report.ok and all(stage.status != "failed" for stage in report.stages):
        stages.append(("kernodeck", "failed", None, None))
    errors = [finding for finding in report.findings if finding.severity == "error"]
    for stage, status, seconds, reason in stages:
        if status == "skipped" or (status == "failed" and entry.excused):
            why = report.code if status == "failed" else reason or "not reached, or not asked"
            yield TestCase(stage, seconds, skipped=why)
        elif status == "failed":
            mine = [finding for finding in errors if finding._stage == stage] or errors
            yield TestCase(stage, seconds, mine, is_error=report.status == "error")
        else:
            yield TestCase(stage, seconds)


def document(suites: Sequence[Suite]) -> str:
    root = Element("testsuites", name="kernodeck")
    for suite in suites:
        _counted(_suite(root, suite))
    indent(_counted(root))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _counted(element: Element) -> Element:
    for attribute, tag in COUNTED.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    seconds = sum(float(case.get("time", 0)) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")
    return element


def _suite(root: Element, suite: Suite) -> Element:
    name = printable(suite.name)
    element = SubElement(root, "testsuite", name=name)
    for case in suite.cases:
        time = f"{case.seconds or 0:.3f}"
        child = SubElement(element, "testcase", classname=name, name=case.name, time=time)
        if case.skipped:
            SubElement(child, "skipped", message=case.skipped)
        elif case.failures:
            first, tag = case.failures[0], "error" if case.is_error else "failure"
            outcome = SubElement(child, tag, type=first.code, message=first.summary)
            outcome.text = "\n\n".join(map(_told, case.failures))
    if remarks := [finding for finding in suite.findings if finding.severity != "error"]:
        SubElement(element, "system-out").text = "\n\n".join(map(_told, remarks))
    return element


def _told(finding: Finding) -> str:
    parts = (
        f"{finding.code}: {finding.summary}",
        finding.next_step,
        finding.fix,
        finding.alternative,
    )
    return "\n".join(dict.fromkeys(filter(None, parts)))
