"""What holds for every sign, whoever adds one."""

import pytest

from kernodeck._engine import engine
from kernodeck._rules.signs import CONDITIONS, Sign, all_signs
from kernodeck._text.phrases import Text
from tests.explain.support import findings_in

GUARDS = (*CONDITIONS, "unless", "unless_in_the_log")
every_sign = pytest.mark.parametrize("sign", all_signs(), ids=lambda sign: sign.rule.name)


def cases_in(log):
    """Each event that `explain` gives the engine for this log."""
    cases, matches = [], engine._matches
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "_matches", lambda case: cases.append(case) or matches(case))
        findings_in(log)
    return cases


def without_each_guard(sign):
    """For each guard, the sign as it would be without it. Its regexes count as one guard."""
    entry = sign.entry
    entries = {
        guard: {key: value for key, value in entry.items() if key != guard}
        for guard in GUARDS
        if guard in entry
    }
    words = [phrase.words for phrase in sign.says]
    if words != entry["says"]:
        entries["regex"] = {**entry, "says": words}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kernodeck._text.phrases.DECLARED", [])
        return {guard: Sign(loosened, ()) for guard, loosened in entries.items()}


@every_sign
def test_each_wording_has_an_example_that_the_sign_explains(sign):
    examples = sign.entry["examples"]
    for example in examples:
        first = findings_in(example)[0]
        assert (first.code, first._rule) == (sign.cause.name, sign.rule.name), example
        assert "{" not in first.summary
    texts = [Text(example) for example in examples]
    assert [one.words for one in sign.says if not any(text.has((one,)) for text in texts)] == []


@every_sign
def test_each_guard_has_a_near_miss_that_only_it_turns_away(sign):
    loosened, needed = without_each_guard(sign), set()
    for near_miss in sign.entry.get("near_misses", ()):
        cases = cases_in(near_miss)
        assert not any(map(sign.match, cases)), near_miss
        guards = {guard for guard, other in loosened.items() if any(map(other.match, cases))}
        assert guards, f"this near miss cannot fail: {near_miss}"
        needed |= guards
    assert needed == set(loosened)


def test_what_a_library_prints_when_all_is_well_is_no_error():
    logs = [log for sign in all_signs() for log in sign.entry.get("harmless", ())]
    assert logs
    assert [log for log in logs if any(f.severity == "error" for f in findings_in(log))] == []
