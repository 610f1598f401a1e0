"""The driver is older than the build, or the container's image, needs."""

from kernodeck._gpu import tables
from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.log_patterns import OLD_DRIVER, UNUSABLE
from kernodeck._gpu.tables import numbers
from kernodeck._model.report import Finding
from kernodeck._rules.build.reinstall import another_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, CUDA, WORK_STAGES, Findings
from kernodeck._rules.first_failure import architectures
from kernodeck._text.phrases import pattern

DRIVER_TOO_OLD = CAUSES["driver_too_old"]

COMPATIBILITY_ON = pattern("forward compatibility mode enabled")
IMAGE_TOO_NEW = pattern(("unsatisfied condition: cuda>=", r"cuda>=(\d{1,2}\.\d)"))
OLDER_BUILD = "Or use an image, or a PyTorch, that was built for an older CUDA."


@DRIVER_TOO_OLD.rule(*WORK_STAGES, backends=CUDA, supersedes=("arch_unsupported",))
def too_old(case: Case) -> Findings:
    # These errors and an image's own demand are the only times that a lower minor version matters.
    if wanted := case.text.value(IMAGE_TOO_NEW):
        yield _too_old_for_the_image(case, wanted)
    elif case.cuda_error(Cuda.NEEDS_NEWER_DRIVER, Cuda.UNSUPPORTED_PTX):
        yield DRIVER_TOO_OLD.finding(
            "The code needs a feature that this driver does not have.",
            "Update the NVIDIA driver to one that supports the build's CUDA version in full.",
            action="update_driver",
        )
    elif case.text.has(OLD_DRIVER) or _versions_explain_it(case):
        yield from _too_old_for_the_build(case)


def _too_old_for_the_image(case: Case, wanted: str) -> Finding:
    branch = tables.driver_with(wanted)
    to = f"{branch} or later" if branch else f"one that supports CUDA {wanted}"
    return DRIVER_TOO_OLD.finding(
        f"{_driver_has(case)}; the container's image needs CUDA {wanted}.",
        f"Update the NVIDIA driver to {to}.",
        alternative=OLDER_BUILD,
        action="update_driver",
    )


def _too_old_for_the_build(case: Case) -> list[Finding]:
    built = case.evidence.torch.cuda
    floor = built and tables.driver_floor(built, case.evidence.python.system)
    if built:
        needed = f" (driver {floor} or later)" if floor else ""
        summary = f"{_driver_has(case)}; this PyTorch needs CUDA {numbers(built)[0]}{needed}."
    else:
        summary = f"{_driver_has(case)}{', too old' if case.driver_cuda else ''} for this build."
    update = f"the NVIDIA driver to {floor} or later" if floor else "the NVIDIA driver"
    if not case.driver_cuda:
        step = f"Update {update}."
        return [
            DRIVER_TOO_OLD.finding(summary, step, alternative=OLDER_BUILD, action="update_driver")
        ]
    is_said = case.text.has(OLD_DRIVER) or case.context.has(UNUSABLE)
    return another_build(case, "cuda").findings(
        DRIVER_TOO_OLD,
        summary,
        "confirmed" if case.stage or case.cuda_errors or is_said else "likely",
        f"Or update {update}." if _can_update_help(case, floor) else None,
    )


def _versions_explain_it(case: Case) -> bool:
    built = case.evidence.torch.cuda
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


def _driver_has(case: Case) -> str:
    driver = f"Driver {case.driver_version}" if case.driver_version else "The driver"
    return (
        f"{driver} supports CUDA {case.driver_cuda}" if case.driver_cuda else f"{driver} is too old"
    )


def _can_update_help(case: Case, floor: str | None) -> bool:
    """A newer driver is no way out if it drops the card, or if this build lacks its kernels."""
    capability = case.gpu.capability if case.gpu else None
    last, archs = tables.last_driver(capability), architectures(case.evidence)
    if last and floor and last < numbers(floor)[0]:
        return False
    if capability and archs:
        return bool(tables.has_kernels(archs, capability, case.evidence.torch.cuda))
    return True
