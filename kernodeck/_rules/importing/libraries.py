"""A shared library that PyTorch needs is missing, or is of another version."""

import re

from kernodeck._gpu import tables
from kernodeck._gpu.log_patterns import CUDNN_VERSION, MISSING_LIBRARY, NVIDIA_SYMBOL
from kernodeck._model.text import listed, private, public
from kernodeck._packages.managers import Manager
from kernodeck._rules.build.reinstall import same_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, WORK_STAGES, Findings, Tier
from kernodeck._rules.packages.extension import EXTENSION_MISMATCH
from kernodeck._text.phrases import pattern

LIBRARY_MISSING = CAUSES["library_missing"]
MIXED_NVIDIA_WHEELS = CAUSES["mixed_nvidia_wheels"]
MKL_MISMATCH = CAUSES["mkl_mismatch"]

# The names that a shareable report may repeat from an error's text.
WHEEL_LIBRARY = re.compile(
    r"lib(cudart|cudnn(_(ops|cnn|adv)(_infer|_train)?|_graph|_heuristic|_engines_(precompiled|runtime_compiled))?"
    r"|cublas(Lt)?|cufft|cufile|cupti|curand|cusolver|cusparse(Lt)?"
    r"|nccl|nvJitLink|nvrtc|nvToolsExt|nvshmem_host|c10(_cuda|_hip)?|shm|amdhip64|MIOpen|hipblas"
    r"|rocblas|sycl|mkl_(core|intel_lp64|gnu_thread|rt)|torch(_cpu|_cuda|_python|_global_deps)?)"
    r"\.so[.\d]*"
)

SYSTEM_LIBRARY = re.compile(
    r"lib(gomp|omp|openblas|mpi(_cxx)?|numa|z|stdc\+\+|python3)[.\d]*m?\.so[.\d]*"
)

MKL_SYMBOL = pattern(("undefined symbol", "undefined symbol:? iJIT_"))
OTHER_MKL_SYMBOL = pattern(
    ("undefined symbol", r"torch/lib.{1,80}undefined symbol:? (?:cblas_|mkl_)")
)
# Other libraries print the same words as a warning, and carry on.
RAISED_FOR_LIBRARY = pattern(
    ("error: lib", r"(?:import|os|value)error: (lib[\w+.-]{1,60}\.so[.\d]{0,12})")
)


@MKL_MISMATCH.rule("import", OPTIONAL)
def mkl(case: Case) -> Findings:
    if case.text.has(MKL_SYMBOL):
        yield MKL_MISMATCH.finding(command=Manager(case.evidence).conda_install("mkl<2024.1"))
    elif case.text.has(OTHER_MKL_SYMBOL):
        summary = "The installed MKL lacks a symbol that this conda build of PyTorch needs."
        step = "Install the mkl of that PyTorch's time, or upgrade PyTorch."
        yield MKL_MISMATCH.finding(summary, step, confidence="likely")


def stray_wheels(case: Case) -> dict[str, str | None]:
    """NVIDIA wheels that are doubled or not as torch pins them, each with the version to have."""
    env = case.evidence.environment
    installed = {name: v for name, v in env.packages.items() if name.startswith("nvidia-")}
    family = {name: re.sub(r"-cu\d+$", "", name) for name in installed}
    doubled = [name for name in installed if list(family.values()).count(family[name]) > 1]
    ours = f"-cu{(case.evidence.torch.cuda or '').partition('.')[0]}"
    stray: dict[str, str | None] = {
        name: env.pins.get(name, installed[name])
        for name in doubled
        if name in env.pins or (name.endswith(ours) and case.evidence.torch.cuda)
    }
    stray |= {name: pin for name, pin in env.pins.items() if installed.get(name, pin) != pin}
    return stray or dict.fromkeys(doubled)


@MIXED_NVIDIA_WHEELS.rule("import", *WORK_STAGES, supersedes=("library_missing",))
def mixed_wheels(case: Case) -> Findings:
    symbol = case.text.has(NVIDIA_SYMBOL) or case.text.has(CUDNN_VERSION)
    stray = stray_wheels(case)
    if not (symbol and stray):
        return  # Mixed wheels that work are nobody's business.
    pins = [f"{name}=={version}" for name, version in stray.items() if version]
    command = pins and Manager(case.evidence).pip_install("--force-reinstall", "--no-deps", *pins)
    yield MIXED_NVIDIA_WHEELS.finding(
        f"The files of {listed(stray)} are not those that PyTorch was built for.",
        command=command or None,
        confidence="likely",
    )


@LIBRARY_MISSING.rule("import", *WORK_STAGES, tier=Tier.CIRCUMSTANTIAL)
def missing_library(case: Case) -> Findings:
    # Outside an import, or in a log, a missing library may be any package's.
    names = case.text.values(MISSING_LIBRARY)
    if case.stage is None:
        raised = tuple(name.partition(".so")[0] for name in case.text.values(RAISED_FOR_LIBRARY))
        names = [name for name in names if name.startswith(raised)]
    ours = [n for n in names if WHEEL_LIBRARY.fullmatch(n) or SYSTEM_LIBRARY.fullmatch(n)]
    names = [n for n in ours or (names if case.stage == "import" else ()) if "libcuda.so" not in n]
    if case.subject:
        return  # What an extension lacks is no reason to reinstall torch.
    if not names or (case.stage and names[0] not in case.error.message):
        return
    code, name = LIBRARY_MISSING, names[0]
    wanted = re.match(r"libcu(?:dart|blas|blasLt)\.so\.(\d+)", name)
    built = tables.numbers(case.evidence.torch.cuda)[:1]
    # torch was imported by then, so it has all of its own.
    by_an_extension = name.startswith("libtorch") and any(
        frame.function == "load_library" for frame in case.error.frames
    )
    if case.stage is None and (
        case.backend == "cpu"
        or by_an_extension
        or (wanted and built and (int(wanted[1]),) != built)
    ):
        summary = f"Something asks for {public(name)}, which {case.torch_name} does not use."
        yield EXTENSION_MISMATCH.finding(summary, confidence="likely")
    elif WHEEL_LIBRARY.fullmatch(name):
        summary = f"{public(name)}, which belongs with PyTorch, is missing."
        yield from same_build(case, name).findings(code, summary, case.from_message)
    else:
        shown = public(name) if ours else private(name, "A system library")
        step = "Install the system package that provides it."
        yield code.finding(f"{shown} is missing.", step, action="configure_host")
