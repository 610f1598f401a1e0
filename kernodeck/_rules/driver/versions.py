"""The driver is there, but it or its libcuda is of the wrong version."""

import re

from kernodeck._gpu import tables
from kernodeck._gpu.errors import NONE_VISIBLE, WRONG_LIBCUDA, Cuda, Nvml
from kernodeck._gpu.log_patterns import OLD_DRIVER, UNUSABLE
from kernodeck._gpu.tables import numbers
from kernodeck._model.report import Finding
from kernodeck._model.text import private
from kernodeck._rules.build.reinstall import another_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, CUDA, OPTIONAL, WORK_STAGES, Findings, Tier
from kernodeck._rules.first_failure import architectures
from kernodeck._rules.importing.shadowing import drop_entries
from kernodeck._text.phrases import pattern

DRIVER_TOO_OLD = CAUSES["driver_too_old"]
DRIVER_MISMATCH = CAUSES["driver_mismatch"]
DRIVER_STUB = CAUSES["driver_stub"]
FORWARD_COMPAT_UNSUPPORTED = CAUSES["forward_compat_unsupported"]

API_MISMATCH = pattern("nvrm: api mismatch")
COMPATIBILITY_ON = pattern("forward compatibility mode enabled")
IMAGE_TOO_NEW = pattern(("unsatisfied condition: cuda>=", r"cuda>=(\d{1,2}\.\d)"))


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


@DRIVER_TOO_OLD.rule(*WORK_STAGES, backends=CUDA, supersedes=("arch_unsupported",))
def too_old(case: Case) -> Findings:
    # These errors are the one time that a lower minor version matters.
    if case.cuda_error(Cuda.NEEDS_NEWER_DRIVER, Cuda.UNSUPPORTED_PTX):
        yield DRIVER_TOO_OLD.finding(
            "The code needs a feature that this driver does not have.",
            "Update the NVIDIA driver to one that supports the build's CUDA version in full.",
            action="update_driver",
        )
        return
    built = case.evidence.torch.cuda or case.text.value(IMAGE_TOO_NEW)
    is_said = case.text.has(OLD_DRIVER) or case.text.has(IMAGE_TOO_NEW)
    if not (is_said or _versions_explain_it(case, built)):
        return
    floor = built and tables.driver_floor(built, case.evidence.python.system)
    summary = _too_old_summary(case, built, floor)
    to_floor = f" to {floor} or later" if floor else ""
    if not case.driver_cuda or case.text.has(IMAGE_TOO_NEW):
        yield DRIVER_TOO_OLD.finding(
            summary,
            f"Update the NVIDIA driver{to_floor}.",
            alternative="Or use an image, or a PyTorch, that was built for an older CUDA.",
            action="update_driver",
        )
        return
    is_seen = case.stage or is_said or case.cuda_errors or case.context.has(UNUSABLE)
    yield from another_build(case, "cuda").findings(
        DRIVER_TOO_OLD,
        summary,
        "confirmed" if is_seen else "likely",
        f"Or update the NVIDIA driver{to_floor}." if _can_update_help(case, floor) else None,
    )


def _versions_explain_it(case: Case, built: str | None) -> bool:
    if not case.driver_cuda:
        return False
    if case.cuda_error(Cuda.INSUFFICIENT_DRIVER):
        return True
    if not built or numbers(case.driver_cuda)[0] >= numbers(built)[0]:
        return False
    if case.stage:
        return case.stage == "driver"
    is_bridged = case.evidence.torch.available or case.context.has(COMPATIBILITY_ON)
    return case.may_concern_gpu and not is_bridged


def _too_old_summary(case: Case, built: str | None, floor: str | None) -> str:
    driver = f"Driver {case.driver_version}" if case.driver_version else "The driver"
    has = f"supports CUDA {case.driver_cuda}" if case.driver_cuda else "is too old"
    if not built:
        why = ", too old for this build" if case.driver_cuda else " for this build"
        return f"{driver} {has}{why}."
    needed_driver = f" (driver {floor} or later)" if floor else ""
    return f"{driver} {has}; this PyTorch needs CUDA {numbers(built)[0]}{needed_driver}."


def _can_update_help(case: Case, floor: str | None) -> bool:
    """A newer driver is no way out if it drops the card, or if this build lacks its kernels."""
    capability = case.gpu.capability if case.gpu else None
    last, archs = tables.last_driver(capability), architectures(case.evidence)
    if last and floor and last < numbers(floor)[0]:
        return False
    if capability and archs:
        return bool(tables.has_kernels(archs, capability, case.evidence.torch.cuda))
    return True
