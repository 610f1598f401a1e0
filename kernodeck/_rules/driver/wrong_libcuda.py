"""The libcuda that loads does not belong to the driver that runs."""

import re

from kernodeck._gpu.errors import NONE_VISIBLE, WRONG_LIBCUDA, Cuda, Nvml
from kernodeck._gpu.log_patterns import OLD_DRIVER
from kernodeck._model.report import Finding
from kernodeck._model.text import private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, CUDA, OPTIONAL, Findings, Tier
from kernodeck._rules.importing.shadowing import drop_entries
from kernodeck._text.phrases import pattern

DRIVER_MISMATCH = CAUSES["driver_mismatch"]
DRIVER_STUB = CAUSES["driver_stub"]
FORWARD_COMPAT_UNSUPPORTED = CAUSES["forward_compat_unsupported"]

API_MISMATCH = pattern("nvrm: api mismatch")


def _libcuda_in(case: Case, folder: str) -> bool:
    return bool(re.search(rf"/{folder}(/lib[\w.]*)?/libcuda", case.evidence.libcuda.path or ""))


def libcuda_path(case: Case) -> str:
    return private(f" ({case.evidence.libcuda.path})", "") if case.evidence.libcuda.path else ""


@DRIVER_STUB.rule(
    "driver", backends=CUDA, needs_stage=True, tier=Tier.PROVED, supersedes=("library_shadowed",)
)
def another_libcuda(case: Case) -> Findings:
    """Proved by experiment: LD_LIBRARY_PATH leads to a libcuda that is not the driver's."""
    cure = case.cure("entry", "LD_LIBRARY_PATH")
    if cure is None or not (case.cuda_error(*WRONG_LIBCUDA) or case.text.has(OLD_DRIVER)):
        return
    if case.cuda_error(Cuda.STUB_LIBRARY) or _libcuda_in(case, "stubs"):
        code, what = DRIVER_STUB, "The toolkit's stub of libcuda"
    elif case.cuda_error(Cuda.COMPAT_UNSUPPORTED):
        code, what = FORWARD_COMPAT_UNSUPPORTED, "A forward-compatibility libcuda"
    else:
        code, what = DRIVER_MISMATCH, "Another driver's libcuda"
    proof, step, command = drop_entries(case, cure)
    summary = f"{what} hides the driver's own: CUDA starts {proof}."
    yield code.finding(summary, step, command, action="change_setting")


@DRIVER_STUB.rule(
    "driver",
    OPTIONAL,
    backends=CUDA,
    supersedes=("driver_mismatch", "forward_compat_unsupported", "driver_too_old"),
)
def stub(case: Case) -> Findings:
    if case.cure("entry", "LD_LIBRARY_PATH"):
        return  # An experiment has shown which folder it is.
    if case.cuda_error(Cuda.STUB_LIBRARY) or _libcuda_in(case, "stubs"):
        summary = (
            f"The libcuda that loads{libcuda_path(case)} is the toolkit's stub, not the driver's."
        )
        no_other = any(x.cured is False for x in case.experiments("entry", "LD_LIBRARY_PATH"))
        other = "If no other libcuda.so.1 is there, install the driver or give the container a GPU."
        yield DRIVER_STUB.finding(summary, alternative=other if no_other else None)


@DRIVER_MISMATCH.rule(
    "driver",
    OPTIONAL,
    backends=CUDA,
    supersedes=("forward_compat_unsupported", "driver_too_old", "fabric_not_ready"),
)
def mismatch(case: Case) -> Findings:
    library, module = case.library_version, case.evidence.host.module_version
    versions_differ = bool(library and module and library != module)
    is_compat = _libcuda_in(case, "compat")
    is_said = case.nvml_error(Nvml.VERSION_MISMATCH) or (
        case.stage is None and case.text.has(API_MISMATCH)
    )
    is_suspected = is_said or (versions_differ and not is_compat)
    has_another_cause = case.stage and (case.cuda_error(*NONE_VISIBLE) or case.finds_no_driver)
    if not (case.cuda_error(Cuda.DRIVER_MISMATCH) or (is_suspected and not has_another_cause)):
        return
    summary = DRIVER_MISMATCH.meaning
    if versions_differ:
        summary = (
            f"libcuda{libcuda_path(case)} is from driver {library}, and the kernel runs {module}."
        )
    if is_compat or (case.evidence.host.container and not is_said):
        yield DRIVER_MISMATCH.finding(
            summary,
            "Let the host's libcuda load: remove the image's cuda-compat package, or put the "
            "driver's folder first on LD_LIBRARY_PATH.",
            alternative=None if is_compat else "If the host's driver was just updated, reboot it.",
            confidence="confirmed" if is_compat else "likely",
            action="change_setting",
        )
    else:
        yield _mismatch_on_the_host(case, summary, may_be_a_container=not (case.stage or is_said))


def _mismatch_on_the_host(case: Case, summary: str, may_be_a_container: bool) -> Finding:
    library, on_disk = case.library_version, case.evidence.kernel.disk_version
    if not (on_disk and library):
        image = "In a container, remove the image's cuda-compat package instead."
        return DRIVER_MISMATCH.finding(summary, alternative=image if may_be_a_container else None)
    if on_disk == library:
        step = f"Reboot, which loads the module {on_disk} that is on disk."
        return DRIVER_MISMATCH.finding(summary, step)
    step = (
        f"A reboot will not help, as the module on disk is {on_disk}. Reinstall the driver so "
        "that all its packages are of one version, then reboot."
    )
    return DRIVER_MISMATCH.finding(summary, step, action="update_driver")


@FORWARD_COMPAT_UNSUPPORTED.rule("driver", OPTIONAL, backends=CUDA, supersedes=("driver_too_old",))
def forward_compat(case: Case) -> Findings:
    if not case.cuda_error(Cuda.COMPAT_UNSUPPORTED):
        return
    settled = _libcuda_in(case, "compat")
    yield FORWARD_COMPAT_UNSUPPORTED.finding(confidence="confirmed" if settled else "likely")
    if not (case.stage or case.evidence.host.container):
        summary = "Outside a container, error 804 also follows a driver update with no reboot."
        yield DRIVER_MISMATCH.finding(summary, confidence="likely")
