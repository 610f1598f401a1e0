"""The worker hung or died."""

from kernodeck._model.plan import MAX_TIMEOUT_S, STAGES
from kernodeck._model.run import Run
from kernodeck._rules.build.reinstall import same_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._text.phrases import Phrase

STARTUP_TIMEOUT = CAUSES["startup_timeout"]
IMPORT_TIMEOUT = CAUSES["import_timeout"]
DRIVER_TIMEOUT = CAUSES["driver_timeout"]
COMPUTE_TIMEOUT = CAUSES["compute_timeout"]
STARTUP_CRASH = CAUSES["startup_crash"]
IMPORT_CRASH = CAUSES["import_crash"]
DRIVER_CRASH = CAUSES["driver_crash"]
COMPUTE_CRASH = CAUSES["compute_crash"]

DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-ml.so", "libhsa-runtime", "libze_")

HANG_AND_CRASH = {
    "startup": (STARTUP_TIMEOUT, STARTUP_CRASH),
    "import": (IMPORT_TIMEOUT, IMPORT_CRASH),
    "driver": (DRIVER_TIMEOUT, DRIVER_CRASH),
    "compute": (COMPUTE_TIMEOUT, COMPUTE_CRASH),
}

PHASES = {
    "interpreter": "startup",
    "package": "import",
    "import": "import",
    "build": "import",
    "driver": "driver",
    "devices": "driver",
}

STUCK_AFTER_S = 1.0  # A stage that had less time than this was cut short, not stuck.
# A sound driver takes seconds to start, so it gets half of the timeout, within these bounds.
FAIR_SHARE_S = (4.0, 20.0)
OUT_OF_RESOURCES = (
    *map(Phrase, ("resource temporarily unavailable", "too many open files", "std::bad_alloc")),
    *map(Phrase, ("can't start new thread", "pthread_create", "no space left on device")),
)


def _asks_driver_on_cpu(case: Case) -> bool:
    """On a GPU build, backward() starts the driver even for tensors on the CPU."""
    on_cpu = case.evidence.plan.device == "cpu" and case.backend in ("cuda", "rocm", "xpu")
    library = case.run.library
    blamed = library.startswith(DRIVER_LIBRARIES) if library else case.kind == "timeout"
    return on_cpu and case.call == "Tensor.backward" and blamed


def phase_of(case: Case) -> str:
    return "driver" if _asks_driver_on_cpu(case) else PHASES.get(case.stage or "", "compute")


def where(case: Case) -> str:
    place = f"in {case.call}" if case.call else f"in the {case.stage} stage"
    if not case.run.greeted:
        place = "before it answered"
    return f"{place}, inside {case.run.library}" if case.run.library else place


def _aside(case: Case) -> str:
    aside = ""
    if _asks_driver_on_cpu(case):
        aside += " On a GPU build, backward() asks the driver even on the CPU."
    if case.run.unkillable:
        aside += " The process survived SIGKILL and is still there."
    return aside


def _fair_share_s(timeout: float) -> float:
    least_s, most_s = FAIR_SHARE_S
    return min(max(timeout / 2, least_s), most_s, 0.8 * timeout)


def was_paused(run: Run, timeout: float) -> bool:
    """Whether the check itself stood still, and then had too little time left to prove a hang."""
    return run.since_pause_s is not None and run.since_pause_s < _fair_share_s(timeout)


def _was_cut_short(case: Case) -> bool:
    """Whether earlier stages left this one too little of the time to call it hung."""
    run, timeout, stage = case.run, case.evidence.plan.timeout, case.run.stage(case.stage or "")
    had_s = stage.duration_s if stage else 0.0
    if not run.greeted:
        return False
    if phase_of(case) in ("driver", "compute"):
        return had_s < _fair_share_s(timeout)  # A driver that is starting cannot be killed either.
    is_slow = had_s < STUCK_AFTER_S or (bool(run.advancing) and phase_of(case) == "import")
    return is_slow and not run.unkillable


def _was_loading(case: Case) -> bool:
    """CUDA loads its kernels at their first use, which can take minutes from a network disk."""
    return case.run.reading and phase_of(case) in ("driver", "compute")


def _driver_answered_another_process(case: Case) -> bool:
    e = case.evidence
    answered = e.probes.get("libcuda") == "ok" and e.libcuda.init == 0 and case.backend == "cuda"
    # Each GPU gets a process only after another one has started the driver to count them.
    answered = answered or (len(e.gpu_parts) > 1 and case.stage == "driver")
    return answered and phase_of(case) == "driver" and not case.run.unkillable


@COMPUTE_TIMEOUT.rule(*STAGES, needs_stage=True, kinds=("timeout",), tier=Tier.WEAK)
def hang(case: Case) -> Findings:
    run, timeout, phase = case.run, case.evidence.plan.timeout, phase_of(case)
    code, stage = HANG_AND_CRASH[phase][0], run.stage(case.stage or "")
    if run.stopped and not run.unkillable:
        yield code.finding(
            f"The interpreter was stopped by a signal or a debugger {where(case)}.{_aside(case)}",
            "Find what stops or traces the process, then check again.",
            action="investigate",
        )
    elif was_paused(run, timeout):
        yield code.finding(
            f"The check itself was paused, and ran out of time {where(case)}. That proves no hang.",
            "Check again.",
            confidence="likely",
            action="investigate",
        )
    elif _was_cut_short(case) or _was_loading(case) or _driver_answered_another_process(case):
        longer = min(MAX_TIMEOUT_S, max(4 * timeout, 30))
        step = f"Check again with --timeout {longer:g}."
        if timeout >= MAX_TIMEOUT_S:
            step = "Move the environment to a local disk, or check when the machine is less loaded."
        summary = f"The check was slow, and still advancing {where(case)} after {timeout:g} s."
        if _was_cut_short(case) and phase in ("driver", "compute"):
            summary = (
                f"The check ran out of time: the {case.stage} stage got only "
                f"{stage.duration_s if stage else 0:.1f} of its {timeout:g} s. That proves no hang."
            )
        elif _was_loading(case):
            summary = f"The check was still reading files {where(case)} after {timeout:g} s."
        elif phase == "driver":
            summary = (
                f"The check ran out of time {where(case)}, but the driver answered another process."
            )
        yield code.finding(summary, step, confidence="likely", action="change_setting")
    else:
        step = "Look for a stalled network mount, or a lock, where it waits."
        summary = f"The interpreter was stuck {where(case)} when its {timeout:g} s ran out."
        action = "reboot" if run.unkillable else None
        yield code.finding(
            summary + _aside(case), step if phase == "import" else None, action=action
        )


@COMPUTE_CRASH.rule(*STAGES, needs_stage=True, kinds=("crash",), tier=Tier.WEAK)
def crash(case: Case) -> Findings:
    run, code = case.run, HANG_AND_CRASH[phase_of(case)][1]
    how = f"died of {run.signal}" if run.signal else f"exited with status {run.exit_status}"
    summary = f"The interpreter {how} {where(case)}.{_aside(case)}"
    if run.signal in ("SIGKILL", "SIGTERM"):
        step = (
            "Something ended it, often for lack of memory. Look at the limits and the system log."
        )
        yield code.finding(summary, step, action="investigate")
    elif case.text.has(OUT_OF_RESOURCES):
        step = (
            "It ran out of threads, files, memory or disk. Look at `ulimit -a` and the free space."
        )
        yield code.finding(summary, step, confidence="likely", action="change_setting")
    elif code is IMPORT_CRASH:
        yield from same_build(case).findings(code, summary)
    else:
        yield code.finding(summary)
