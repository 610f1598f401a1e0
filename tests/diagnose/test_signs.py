"""What holds for every sign, whoever adds one."""

import pytest

from kernodeck._rules.signs import all_signs
from tests.explain.support import explain

every_sign = pytest.mark.parametrize("sign", all_signs(), ids=lambda sign: sign.rule.name)


@every_sign
def test_a_sign_explains_its_example_and_not_its_near_miss(sign):
    first = explain(sign.entry["example"]).findings[0]
    assert (first.code, first._rule) == (sign.cause.name, sign.rule.name)
    assert "{" not in first.summary
    if near_miss := sign.entry.get("near_miss"):
        assert sign.rule.name not in [f._rule for f in explain(near_miss).findings]
