"""The PyTorch that the project at hand asks for, and whether that suits this Python and GPU."""

from dataclasses import replace

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers
from kernodeck._model.text import listed
from kernodeck._packages import project, wheels
from kernodeck._packages.managers import COMPANIONS, Manager
from kernodeck._packages.wheels import Needs, Wheel
from kernodeck._rules.build.reinstall import Remedy, needs_of, wanted_backend
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings
from kernodeck._rules.importing.no_wheel import NO_MATCHING_WHEEL
from kernodeck._rules.packages.fitting import minor_of


def _needs(case: Case) -> Needs | None:
    """What a build must fit, if the tables can speak for this machine."""
    e, backend = case.evidence, wanted_backend(case)
    if not backend or e.environment.musl or e.host.jetson or e.python.standard is False:
        return None
    needs, asked = needs_of(case, backend), project.requirements(e)
    companions = tuple(name for name in COMPANIONS if name in asked or name in needs.companions)
    return replace(needs, companions=companions)


def _pinned(case: Case, needs: Needs) -> Needs:
    e = case.evidence
    return replace(needs, releases=project.torch_releases(e), tag=project.torch_tag(e))


def _nearest(case: Case, needs: Needs) -> Wheel | None:
    release = project.intended_release(case.evidence)
    return wheels.choose(replace(needs, installed=release)) if release else None


def build_for_the_project(case: Case) -> Remedy | None:
    """For a missing torch: the build that its requirements allow, and then the rest of them."""
    e, needs = case.evidence, _needs(case)
    if not (needs and project.torch_pins(e)):
        return None
    allowed = wheels.choose(_pinned(case, needs))
    wheel = allowed or _nearest(case, needs)
    if wheel is None:
        return None
    manager = Manager(e)
    change = manager.install_wheel(wheel, needs.companions)
    if not allowed:
        asked = f"{project.file_name(e)} asks for {listed(project.torch_pins(e))}"
        step = f"Install PyTorch {wheel.name}. {asked}, and this is the nearest that fits here."
        return Remedy(step, change, wheel)
    step = f"Install PyTorch {wheel.name}, which {project.file_name(e)} allows"
    step += "" if needs.backend == "cpu" else f" and which fits your {case.gpu_name}"
    if whole := manager.install_project(after=change):
        return Remedy(f"{step}, and then the project's other requirements.", whole, wheel)
    return Remedy(f"{step}.", change, wheel)


@NO_MATCHING_WHEEL.remark()
def pinned_torch_does_not_suit(case: Case) -> Findings:
    e = case.evidence
    pins = project.torch_pins(e) if case.job is None else ()
    if not pins or (case.stage is None and project.admits_installed_torch(e)):
        return
    needs = _needs(case)
    free = needs and wheels.choose(needs)
    if not (needs and free) or not (obstacle := _obstacle(case, _pinned(case, needs))):
        return
    nearest = _nearest(case, needs) or free
    what, other = obstacle
    yield NO_MATCHING_WHEEL.finding(
        f"{project.file_name(e)} asks for {listed(pins)}, of which no build fits {what}.",
        f"Change that to {_lines(case, nearest, needs)}, the nearest that does.",
        alternative=other,
        confidence="likely",
        action="change_setting",
    )


def _lines(case: Case, wheel: Wheel, needs: Needs) -> str:
    companions = (f"{name}=={wheel.companion(name)}" for name in needs.companions)
    torch = wheel.name if project.torch_tag(case.evidence) else wheel.version
    return listed([f"torch=={torch}", *companions])


def _obstacle(case: Case, needs: Needs) -> tuple[str, str | None] | None:
    """What stands in the way, and how else it can be removed. None if nothing is known to."""
    python = f"Python {minor_of(needs.python)}"
    if not needs.releases:
        first = tables.data()["releases"][0]
        is_too_new = numbers(needs.python)[:2] > numbers(first["python"][1])
        return (python, None) if is_too_new and project.predates(case.evidence, first) else None
    if wheels.choose(needs):
        return None
    what, wheel = wheels.obstacle(needs)
    if what == "python" and wheel:
        oldest, newest = wheel.release["python"]
        return python, f"Or create the environment again with Python {oldest} to {newest}."
    described = {
        "driver_cuda": f"a driver for CUDA {needs.driver_cuda}",
        "glibc": f"glibc {needs.glibc}",
        "macos": f"macOS {needs.macos}",
        "several": f"{python} and this system",
        "gpu": f"your {case.gpu_name} ({listed(needs.capabilities or needs.gfx or '?')})",
    }
    if needs.tag and wheels.choose(replace(needs, tag=None)):
        described["platform"] = f"your {case.gpu_name}" if needs.backend != "cpu" else ""
    return (described[what], None) if described.get(what) else None
