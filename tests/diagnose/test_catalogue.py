"""What holds for every cause, message and rule, whoever adds one."""

import random
from graphlib import TopologicalSorter

import pytest

from kernodeck._engine.catalogue import rules
from kernodeck._formats import key_tables
from kernodeck._formats.code_tables import page
from kernodeck._rules.cause import CAUSES
from kernodeck._rules.signs import all_signs, signs_in
from kernodeck._text.phrases import DECLARED
from tests.diagnose.recorded import NO_DRIVER, NO_GPUS, cuda_error, driver, findings
from tests.explain.examples import EXAMPLES
from tests.explain.logs import KINDS
from tests.explain.support import explain
from tests.support import ROOT

RULES = rules(of_jobs=True)
EVERY_RULE = [*RULES, *(sign.rule for sign in all_signs())]


def test_the_page_of_codes_is_current():
    assert (ROOT / "docs/codes.md").read_text(encoding="utf-8") == page(), "run `make docs`"


def test_every_phrase_has_words_to_search_for_and_compiles():
    assert [phrase.words for phrase in DECLARED if sum(map(str.isalpha, phrase.key)) < 2] == []
    assert all(phrase.regex for phrase in DECLARED)


def test_names_are_unique():
    names = [rule.name for rule in EVERY_RULE]
    assert {name for name in names if names.count(name) > 1} == set()


def test_what_is_superseded_exists_and_has_no_cycle():
    superseded = {}
    for rule in EVERY_RULE:
        superseded.setdefault(rule.cause.name, set()).update(
            set(rule.supersedes) - {rule.cause.name}
        )
    assert set(TopologicalSorter(superseded).static_order()) <= set(CAUSES)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_declaration_means_nothing(seed, monkeypatch):
    chance = random.Random(seed)
    texts = [*EXAMPLES.values(), *(near_miss for _, near_miss in KINDS.values())]
    logs = ["\n".join(chance.sample(texts, 3)) for _ in range(40)]
    errors = [NO_DRIVER, NO_GPUS, *map(cuda_error, (2, 34, 35, 46, 100, 802, 803, 804, 999))]
    facts = {
        "libcuda": driver("12.2", "6.1", init=999),
        "host": {"container": True, "wsl": 2},
        "nvml": {"init": chance.choice([4, 9, 15, 18])},
        "python": {"variables": {"CUDA_VISIBLE_DEVICES": ""}},
    }

    def verdicts():
        checks = [findings("driver", error, **facts) for error in errors]
        return checks + [explain(log).findings for log in logs]

    before = verdicts()
    monkeypatch.setattr("kernodeck._engine.engine.signs_in", lambda text: signs_in(text)[::-1])
    monkeypatch.setattr("kernodeck._engine.catalogue.RULES", chance.sample(RULES, len(RULES)))
    assert verdicts() == before


def test_the_page_of_keys_is_current():
    assert (ROOT / "docs/keys.md").read_text(encoding="utf-8") == key_tables.page(), "run make docs"
