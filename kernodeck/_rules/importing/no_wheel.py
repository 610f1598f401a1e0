"""No published build fits. The fixes use this cause, so it imports none of them."""

from kernodeck._gpu.log_patterns import wordings
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES
from kernodeck._text.phrases import pattern

NO_MATCHING_WHEEL = CAUSES["no_matching_wheel"]
INDEX_UNREACHED = wordings("index_unreached")
NO_VERSIONS = pattern("(from versions: none)", "(from versions: )")


def index_was_not_read(case: Case) -> bool:
    """pip then says that no version exists, which sends people to another Python for nothing."""
    return case.context.has(INDEX_UNREACHED) and case.context.has(NO_VERSIONS)
