"""Where a run stopped, and whether the numbers were right."""

from typing import Literal, NamedTuple

from kernodeck._model.evidence import Evidence

Kind = Literal["error", "timeout", "crash", "wrong_result"]

# Small integers, so that float32, and TF32 too, must give them exactly.
EXPECTED: dict[str, dict[str, object]] = {
    "allocate": {"a": ((1, 2), (3, 4)), "b": ((2, 0), (1, 2))},
    "matmul": {"product": ((4, 4), (10, 8))},
    "gradient": {"loss": 196, "grad_a": ((16, 24), (40, 52)), "grad_b": ((68, 56), (96, 80))},
}


class Stop(NamedTuple):
    stage: str
    kind: Kind


def first_failure(evidence: Evidence) -> Stop | None:
    """None only if every planned stage ran to its end and every value is right."""
    run = evidence.run
    assert run
    for name in evidence.plan.stages:
        stage = run.stage(name)
        if stage is None or not stage.ended:
            if run.ending == "timeout":
                return Stop(name, "timeout")
            crashed = run.ending == "died" and (run.greeted or run.signal)
            return Stop(name, "crash" if crashed and not run.launch_problem else "error")
        if stage.error:
            return Stop(name, "error")
        if wrong_value(evidence, name):
            return Stop(name, "wrong_result")
    return None


def wrong_value(evidence: Evidence, stage: str) -> tuple[str, object, object] | None:
    """The name of the stage's first wrong value, what it was, and what it should be."""
    expected = EXPECTED.get(stage, {})
    if stage == "matmul":
        expected = {"device": expected_device(evidence), **expected}
    for name, wanted in expected.items():
        if (found := getattr(evidence.compute, name)) != wanted:
            return name, found, wanted
    return None


def expected_device(evidence: Evidence) -> str:
    plan, backend = evidence.plan, evidence.torch.backend
    if plan.device == "cpu":
        return "cpu"
    if backend == "mps":
        return "mps"
    return f"{'xpu' if backend == 'xpu' else 'cuda'}:{plan.device_index}"
