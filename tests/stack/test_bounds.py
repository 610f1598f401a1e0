"""Bounds are joined without an index, so they are held against every version of a small one."""

from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from kernodeck._model.evidence import Evidence
from kernodeck._model.requirements import Requirements
from kernodeck._packages import dependents

RELEASES = [f"{a}.{b}{c}" for a in range(5) for b in range(5) for c in ("", ".1")]
SHAPES = ["<{}", "<={}", ">{}", ">={}", "!={}", "=={}", "=={}.*", "~={}", "~={}.0"]
versions = st.builds("{}.{}".format, st.integers(1, 3), st.integers(0, 3))
bounds = st.builds(str.format, st.sampled_from(SHAPES), versions)


def allowed(*parts):
    return set(SpecifierSet(",".join(parts)).filter(RELEASES))


@given(bounds, st.lists(bounds, max_size=4))
def test_a_narrowed_pin_allows_just_what_all_allow(own, others):
    lines = {f"user{n}": (f"numpy{bound}",) for n, bound in enumerate(others)}
    evidence = Evidence(requirements=Requirements(of_all=lines))
    narrowed = str(Requirement(dependents.narrowed(evidence, f"numpy{own}")).specifier)
    assert allowed(narrowed) == (allowed(own, *others) or allowed(own))
    against = [need.by for need in dependents.forbidding(evidence, f"numpy{own}")]
    assert against == [f"user{n}" for n, bound in enumerate(others) if not allowed(own, bound)]
