"""A marker in any identifier, path or message of any example reaches no shareable format."""

import io
import json
import re

import pytest

from kernodeck._engine import catalogue
from kernodeck._formats import junit, markdown
from kernodeck._formats.explanation_text import as_data
from kernodeck._reports.explanation import explain_stream
from kernodeck._rules.cause import CAUSES, Rule
from tests.explain.examples import EXAMPLES, FIRST_EXAMPLES
from tests.explain.support import first, uncaught

MARKER = "Zqcanary"
WORD = re.compile(r"[A-Za-z_]\w+")


def shared_forms(log):
    found = explain_stream(io.BytesIO(log.encode()), "sh")
    suite = junit.Suite(
        "job", [junit.TestCase("job", failures=list(found.findings))], found.findings
    )
    as_markdown = [line for finding in found.findings for line in markdown.finding_lines(finding)]
    return "\n".join([json.dumps(as_data(found)), junit.document([suite]), *as_markdown])


def marked(log):
    """The log with the marker in each of its words in turn: after it, before it and in its place."""
    for word in dict.fromkeys(WORD.findall(log)):
        for planted in (word + MARKER, MARKER + word, MARKER):
            yield re.sub(rf"\b{word}\b", planted, log)


def leaks(logs):
    return [log for log in logs if MARKER.lower() in shared_forms(log).lower()]


def test_a_marker_after_every_word_at_once():
    assert leaks(WORD.sub(rf"\g<0> {MARKER}", log) for log in EXAMPLES.values()) == []


@pytest.mark.rig
def test_a_marker_in_each_word_of_the_errors_that_name_things():
    naming = ("own keyword", "no name", "own module", "library", "compiler")
    assert leaks(one for name in naming for one in marked(EXAMPLES[name])) == []


@pytest.mark.rig
@pytest.mark.long
@pytest.mark.parametrize("part", range(4))
def test_a_marker_in_each_word_of_an_example_of_every_sign(part):
    logs = list(FIRST_EXAMPLES.values())[part::4]
    assert leaks(one for log in logs for one in marked(log)) == []


def test_a_value_that_a_rule_has_not_declared_public_is_private(monkeypatch):
    def careless(case):
        if not case.has_exception:
            return
        yield CAUSES["disk_full"].finding(
            f"It said {case.error.message}.", f"Mend {case.error.frames[0].file}."
        )

    monkeypatch.setattr(catalogue, "RULES", [Rule("careless", CAUSES["disk_full"], careless)])
    finding = first(uncaught(f"ValueError: {MARKER}", f"/{MARKER}/a.py"))
    assert (finding.summary, finding.fix) == ("It said ValueError: NAME.", "Mend /NAME/a.py.")
    assert MARKER in finding._local.summary
