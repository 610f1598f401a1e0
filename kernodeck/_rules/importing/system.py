"""The system cannot load this PyTorch: its processor, its runtimes or its DLLs."""

from kernodeck._gpu import tables
from kernodeck._gpu.log_patterns import wordings
from kernodeck._packages.managers import Manager
from kernodeck._rules.build.reinstall import another_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, WORK_STAGES, Findings
from kernodeck._rules.packages.extension import loader_of
from kernodeck._text.phrases import pattern

SYSTEM_LIBRARY_TOO_OLD = CAUSES["system_library_too_old"]
EXECUTABLE_STACK = CAUSES["executable_stack"]
CPU_UNSUPPORTED = CAUSES["cpu_unsupported"]
WINDOWS_DLL_MISSING = CAUSES["windows_dll_missing"]
WINDOWS_DLL_INIT = CAUSES["windows_dll_init"]
WINDOWS_PAGEFILE = CAUSES["windows_pagefile"]

OLD_RUNTIME = pattern(
    ("' not found", r"version .((?:glibcxx|cxxabi|glibc|gcc|gomp)_[\d.]{1,12})' not found")
)
RUNTIME_OF = {"GOMP": "libgomp", "GCC": "libgcc"}  # By the name that its symbol versions have.
STACK_REFUSED = pattern("cannot enable executable stack")
ILLEGAL_INSTRUCTION = wordings("illegal_instruction")
WINDOWS_ERROR = pattern(("winerror", r"winerror (\d{1,5})\]"), ("os error 1455", "os error (1455)"))
WINDOWS_DLL = pattern(
    ("or one of its dependencies", r"[\\/]([\w+-]{1,60}\.dll)\\?\" or one of its")
)
ANY_DLL = pattern("dll load failed")
DLL_LOAD_FAILED = pattern("dll load failed while importing _C:")


@CPU_UNSUPPORTED.rule("import", "build", *WORK_STAGES, kinds=("crash", "error"))
def illegal_instruction(case: Case) -> Findings:
    if case.stage:
        seen = case.run.signal in ("SIGILL", "STATUS_ILLEGAL_INSTRUCTION")
        seen = seen and case.stage not in ("driver", "devices")
    else:
        seen = case.text.has(ILLEGAL_INSTRUCTION)
    if seen:
        summary = f"{case.torch_name} ran an instruction that this processor lacks (SIGILL)."
        yield CPU_UNSUPPORTED.finding(summary, confidence="likely")


@EXECUTABLE_STACK.rule("import", OPTIONAL)
def executable_stack(case: Case) -> Findings:
    if case.text.has(STACK_REFUSED):
        code = EXECUTABLE_STACK
        yield from another_build(case, case.backend, newer=True).findings(code, code.meaning)


@SYSTEM_LIBRARY_TOO_OLD.rule("import", OPTIONAL)
def old_runtime(case: Case) -> Findings:
    wanted = (case.text.value(OLD_RUNTIME) or "").upper()
    if not wanted:
        return
    code = SYSTEM_LIBRARY_TOO_OLD
    summary = f"The system library that got loaded lacks {wanted}."
    if wanted.startswith("GLIBC_"):
        yield code.finding(summary, f"Use a system or container with glibc {wanted[6:]} or later.")
    elif case.evidence.environment.manager == "conda":
        command = Manager(case.evidence).conda_install(
            "-c", "conda-forge", "--force-reinstall", "libstdcxx", "libgcc"
        )
        step = "Put a current C++ runtime into the environment."
        yield code.finding(summary, step, command, action="reinstall_package")
    else:
        library = RUNTIME_OF.get(wanted.partition("_")[0], "libstdc++")
        yield code.finding(
            summary, f"Install a newer {library}, or use a newer system or container."
        )


@WINDOWS_DLL_MISSING.rule("import")
def windows_dll(case: Case) -> Findings:
    """For some further numbers of Windows, a sign has better words."""
    number, dll = case.text.value(WINDOWS_ERROR), case.text.value(WINDOWS_DLL)
    not_loaded = case.text.has(DLL_LOAD_FAILED) or (
        case.text.has(ANY_DLL) and loader_of(case) == "torch"
    )
    if not (case.stage or dll or number == "1455" or not_loaded):
        return  # Some other program's DLL.
    if number == "1455":
        yield WINDOWS_PAGEFILE.finding()
    elif number == "1114":
        # A check imports torch first, so the order of imports cannot be the cause there.
        step = WINDOWS_DLL_MISSING.remedy if case.stage else None
        yield WINDOWS_DLL_INIT.finding(step=step, action="configure_host" if step else None)
    elif number == "126" and dll == "fbgemm.dll":
        summary = "fbgemm.dll needs an OpenMP DLL that PyTorch 2.4.0 left out."
        if tables.numbers(case.evidence.torch.version) == (2, 4, 0):
            remedy = another_build(case, case.backend, newer=True)
            yield from remedy.findings(WINDOWS_DLL_MISSING, summary)
        else:
            step = "If this is PyTorch 2.4.0, install 2.4.1 or later."
            yield WINDOWS_DLL_MISSING.finding(
                step=step, alternative=WINDOWS_DLL_MISSING.remedy, confidence="likely"
            )
    elif number == "127":
        yield WINDOWS_DLL_MISSING.finding(
            "A DLL in PyTorch's folder does not go with the others: it is left over from another "
            "version.",
            "Uninstall torch, delete what remains of its folder, and reinstall it.",
            alternative="If it stays, update the Microsoft Visual C++ Redistributable.",
            confidence="likely",
            action="reinstall_package",
        )
    elif number == "126" or (number and dll) or not_loaded:
        yield WINDOWS_DLL_MISSING.finding()
