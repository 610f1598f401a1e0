"""The small computation ran, and its values are wrong."""

from kernodeck._model.plan import COMPUTE_STAGES
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.first_failure import wrong_value

WRONG_RESULT = CAUSES["wrong_result"]

VALUES = {"a": "The copy of A", "b": "The copy of B", "product": "The product", "loss": "The loss"}


@WRONG_RESULT.rule(*COMPUTE_STAGES, needs_stage=True, kinds=("wrong_result",))
def wrong_result(case: Case) -> Findings:
    wrong = wrong_value(case.evidence, case.stage or "")
    if not wrong:
        return
    name, found, wanted = wrong
    if name == "wrong_bytes":
        yield WRONG_RESULT.finding(f"{found} bytes changed on their way through GPU memory.")
    elif name == "device":
        yield WRONG_RESULT.finding(
            f"The work was sent to {wanted} and ran on {found or 'an unknown device'}.",
            "Look for a sitecustomize, .pth file or package that patches PyTorch.",
            action="investigate",
        )
    else:
        what = VALUES.get(name, f"The gradient of {name[-1].upper()}")
        yield WRONG_RESULT.finding(f"{what} came back as {_shown(found)}, not {_shown(wanted)}.")


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_shown, value[:4]))}]"
    return "NaN" if value is None else f"{value:.9g}"
