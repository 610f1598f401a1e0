"""The data files: their schema, the names by which they refer to each other, and their examples."""

from pathlib import Path
from typing import get_args

import jsonschema
import pytest

from kernodeck import _knowledge
from kernodeck._knowledge import read
from kernodeck._model.run import LaunchProblem
from kernodeck._rules.cause import CAUSES, LAYERS
from kernodeck._text.phrases import Text, pattern_of
from tests.explain.support import first_of, uncaught

FOLDER = Path(_knowledge.FOLDER)
FILES = sorted(
    path.relative_to(FOLDER).as_posix()
    for path in FOLDER.rglob("*")
    if path.suffix in (".toml", ".json") and path.name != "schema.json"
)
SIGN = {"cause": "disk_full", "says": ["full"], "examples": ["full"], "sources": ["a 1.0: a.py"]}


def errors_of(data, definition):
    schema = {**read("schema.json"), "$ref": f"#/$defs/{definition}"}
    validator = jsonschema.Draft202012Validator
    validator.check_schema(schema["$defs"][definition])
    found = validator(schema, format_checker=validator.FORMAT_CHECKER).iter_errors(data)
    return [f"{error.json_path}: {error.message}" for error in found]


def lists_of_wordings():
    tables = dict(read("wordings.toml"))
    for library in ("cuda", "nvml"):
        tables |= {f"{library}.{name}": entry for name, entry in tables.pop(library).items()}
    return {**tables, "wrappers": read("wrappers.toml")}


@pytest.mark.parametrize("name", FILES)
def test_each_file_fits_the_schema(name):
    assert errors_of(read(name), "signs" if name.startswith("signs/") else name) == []


@pytest.mark.parametrize(
    "mistake",
    [
        {"unles": ["a misspelt key"]},
        {"says": [{"words": "full", "regex": "full ("}]},
        {"says": "full"},
        {"sources": []},
        {"sources": ["from memory"]},
        {"tier": "proved"},
    ],
)
def test_the_schema_refuses_a_mistake_in_a_sign(mistake):
    assert errors_of(SIGN, "sign") == []
    assert errors_of(SIGN | mistake, "sign") != []


def test_the_names_that_one_file_takes_from_another_exist():
    blames = {cause.blame for cause in CAUSES.values()}
    for link in read("links.toml")["link"]:
        assert set(link["earlier"]) <= {*CAUSES, *LAYERS, *blames}
        assert set(link.get("outranks", ())) <= set(CAUSES)
    for symptom in read("symptoms.toml").values():
        assert set(symptom["causes"]) <= set(CAUSES)
    for xid in read("xids.toml")["xid"]:
        assert "finding" not in xid or xid["finding"]["cause"] in CAUSES
    datasheets = read("datasheets.toml")
    assert {card["class"] for card in datasheets["cards"].values()} == set(datasheets["floors"])


@pytest.mark.parametrize("name", lists_of_wordings())
def test_each_wording_that_a_rule_reads_has_an_example(name, monkeypatch):
    monkeypatch.setattr("kernodeck._text.phrases.DECLARED", [])
    entry = lists_of_wordings()[name]
    phrases, texts = pattern_of(entry["says"]), [Text(example) for example in entry["examples"]]
    assert [one.words for one in phrases if not any(text.has((one,)) for text in texts)] == []
    assert all(text.has(phrases) for text in texts)


@pytest.mark.parametrize("example", read("wrappers.toml")["examples"])
def test_a_wrapper_is_said_to_report_another_failure(example):
    assert "only reports another failure" in first_of(uncaught(example)).summary


@pytest.mark.parametrize("hint", read("hints.toml")["hint"], ids=lambda hint: hint["says"][:50])
def test_a_hint_is_given_for_its_example_and_names_no_cause(hint):
    finding = first_of(hint["example"])
    assert (finding.code, finding.confidence) == ("program_failed", "unknown")
    assert hint["says"] in finding._local.next_step


def test_each_problem_of_a_launch_has_its_words():
    entries = read("not_started.toml")
    assert set(entries) == set(get_args(LaunchProblem)) - {"node_state", "interrupted"}
    assert {entry["cause"] for entry in entries.values()} <= set(CAUSES)
