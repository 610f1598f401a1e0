"""How far a device's arithmetic may be from the CPU's, for the checks that compare them."""

from collections.abc import Mapping

from kernodeck._check.optional._declaration import Outcome, failed, passed
from kernodeck._rules.hardware.wrong_result import WRONG_RESULT

# The largest error, as a share of the largest value, that rounding can explain. It leaves room
# for TF32, which cuDNN uses by default and a variable can force on matrix products.
ROUNDING = 5e-3
BFLOAT16_ROUNDING = 3e-2


def accurate(errors: Mapping[str, float | None], limit: float = ROUNDING) -> Outcome:
    """Each key names a result, as the subject of a sentence."""
    for what, error in errors.items():
        if error is None:
            return failed(WRONG_RESULT.finding(f"{what} is not a number."))
        if error > limit:
            summary = f"{what} is wrong by {percent(error)}. Rounding explains {percent(limit)}."
            return failed(WRONG_RESULT.finding(summary))
    return passed()


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"
