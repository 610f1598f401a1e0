"""The release or build of a compiled package that fits the installed PyTorch."""

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers
from kernodeck._packages import dependents, extensions, packages
from kernodeck._packages.extensions import Release
from kernodeck._packages.managers import COMPANIONS, Manager
from kernodeck._packages.requirement_lines import admits, pin_of
from kernodeck._rules.build.reinstall import Remedy, matching_companion
from kernodeck._rules.case import Case

FROM_SOURCE = "with --no-build-isolation --no-cache-dir"


def published_build(case: Case, module: str) -> Remedy | None:
    """The one to install, if the tables have it."""
    e, about = case.evidence, extensions.named(module)
    if module in COMPANIONS:
        return matching_companion(case, module)
    if "pytorch" in e.environment.conda_packages or (about.needs_cuda and not e.torch.cuda):
        return None
    if module == "triton":
        pin = triton_for_torch(case)
        step = f"Install {pin}, which this PyTorch takes."
        return Remedy(step, Manager(e).install(pin)) if pin else None
    installed, rows = packages.installed_version(e, module), _releases_for_torch(case, module)
    version, _, tag = str(e.torch.version).partition("+")
    on_pypi = (row for row in rows if row.cuda is None or _is_as_on_pypi(case, row))
    if (row := next(on_pypi, None)) and row.release != installed:
        change = Manager(e).install_beside_torch(version, f"{module}=={row.release}", None)
        return Remedy(f"Install {module} {row.release}, which fits this PyTorch.", change)
    if rows and not row and about.on_torch_index and tag.startswith("cu"):
        release = rows[0].release
        change = Manager(e).install_beside_torch(version, f"{module}=={release}", tag)
        return Remedy(f"Install {module} {release} in its build for CUDA {e.torch.cuda}.", change)
    return None


def _releases_for_torch(case: Case, module: str) -> list[Release]:
    """Nightlies and builds from source have none."""
    row = tables.release(case.evidence.torch.version)
    releases = extensions.named(module).releases
    return [one for one in releases if row and admits(f"torch{one.torch}", row["torch"])]


def _is_as_on_pypi(case: Case, row: Release) -> bool:
    e = case.evidence
    return numbers(e.torch.cuda)[:1] == (row.cuda,) and e.python.system in ("Linux", None)


def triton_for_torch(case: Case) -> str | None:
    e = case.evidence
    if e.python.system == "Windows":
        pairs = extensions.named("triton").torch_of.items()
        fitting = (triton for triton, torch in pairs if torch == minor_of(e.torch.version))
        return next((f"triton-windows=={triton}.*" for triton in fitting), None)
    asked = (need for need in dependents.needs_for(e, "triton") if need.by == "torch")
    return next((pin_of(need.requirement) for need in asked), None)


def is_for_another_torch(case: Case, module: str) -> bool:
    """By the tables, for the packages whose metadata does not say."""
    e = case.evidence
    if module == "triton" and e.python.system != "Windows":
        return False
    release, torch = minor_of(packages.installed_version(e, module)), e.torch.version
    built_for = extensions.named(module).torch_of.get(release)
    return bool(built_for and tables.release(torch)) and built_for != minor_of(torch)


def minor_of(version: str | None) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def without_a_published_build(case: Case, module: str | None) -> str:
    """What is left to do, in words."""
    e, about = case.evidence, extensions.named(module)
    name = packages.shown(module, "that package") if module else "that package"
    step = f"Install the release of {name} that was built for this PyTorch and its CUDA version"
    if module in COMPANIONS:
        return f"{step}: reinstall torch and {name} in one command, from one index."
    if about.needs_cuda and e.torch.backend == "cpu":
        return f"Install a PyTorch for CUDA first, or uninstall {name}: it is only for GPUs."
    if about.ready_for and e.torch.cuda:
        return _for_flash_attn(case)
    if not (about.releases and e.torch.cuda) or "pytorch" in e.environment.conda_packages:
        return f"{step}, or rebuild it from source {FROM_SOURCE}."
    rows = _releases_for_torch(case, str(module))
    if rows and rows[0].release != packages.installed_version(e, str(module)):
        release = f"{name} {rows[0].release}"
        return f"Install {release} in a build for CUDA {e.torch.cuda}, as its own instructions say."
    capability = case.gpu and case.gpu.capability
    target = f" and TORCH_CUDA_ARCH_LIST={capability}" if capability else ""
    left = about.otherwise or f"Only compiling is left: build it {_compiling(case)}{target}."
    return f"The tables of {tables.data()['date']} have no release of {name} that fits. {left}"


def _for_flash_attn(case: Case) -> str:
    """Its installer looks for a ready file by this tag, and compiles if there is none."""
    e, torch = case.evidence, minor_of(case.evidence.torch.version)
    left = f"only compiling is left: uninstall it, and install it again {_compiling(case)}."
    if e.python.system == "Windows" or torch not in extensions.named("flash_attn").ready_for:
        return f"flash-attn publishes no file for this PyTorch and system, so {left}"
    tag = f"cu{numbers(e.torch.cuda)[0]}torch{torch}"
    if e.binaries.cxx11_abi is not None:
        python = "".join(map(str, numbers(e.python.version)[:2]))
        tag += f"cxx11abi{str(e.binaries.cxx11_abi).upper()}-cp{python}"
    return f"Install the file tagged {tag} from flash-attn's releases on GitHub. With none, {left}"


def _compiling(case: Case) -> str:
    return f"{FROM_SOURCE}. That needs the toolkit of CUDA {case.evidence.torch.cuda}"
