"""The import fails for a reason that lies in PyTorch's own installation."""

from kernodeck._gpu.log_patterns import NO_MODULE
from kernodeck._gpu.tables import first_torch_for_numpy_2, numbers
from kernodeck._packages.managers import Manager
from kernodeck._packages.shell import Commands
from kernodeck._rules.build.reinstall import same_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.interpreter.launch import INTERPRETER_BROKEN
from kernodeck._rules.wording import raised
from kernodeck._text.phrases import Text, pattern

IMPORT_FAILED = CAUSES["import_failed"]
NUMPY_ABI = CAUSES["numpy_abi"]

DEPENDENCIES = ("typing_extensions", "sympy", "mpmath", "networkx", "jinja2", "filelock", "fsspec")

PYTHON_PARTS = ("_ctypes", "_bz2", "_lzma", "_sqlite3", "_ssl", "zlib")

NUMPY_BANNER = pattern(
    "compiled using numpy 1.x cannot be run in", "failed to initialize numpy: _array_api not found"
)
IN_A_PACKAGE = pattern("site-packages")


@IMPORT_FAILED.rule("import", "build", needs_stage=True)
def missing_module(case: Case) -> Findings:
    name = (Text(case.error.message).value(NO_MODULE) or "").partition(".")[0]
    if name in PYTHON_PARTS:
        yield INTERPRETER_BROKEN.finding(
            f"This Python was built without its {name} module, which PyTorch needs.",
            "Use another Python, or build this one again with the development libraries installed.",
        )
    elif name in DEPENDENCIES:
        manager = Manager(case.evidence)
        version = case.evidence.requirements.installed.get(name.replace("_", "-"))
        if version:  # A plain install would find it "already satisfied".
            summary = f"PyTorch needs {name}, which is listed as installed, but its files are gone."
            command = manager.install(f"{name}=={version}", again=True)
            yield IMPORT_FAILED.finding(summary, "Reinstall it.", command)
        else:
            summary = f"PyTorch needs the package {name}, which is not installed."
            yield IMPORT_FAILED.finding(
                summary, "Install it.", manager.install(name), action="install_package"
            )


@IMPORT_FAILED.rule("package", "import", "build", needs_stage=True, tier=Tier.UNKNOWN)
def import_failed(case: Case) -> Findings:
    commands, remedy = Commands(case.evidence), same_build(case)
    reinstall = f"If it shows damaged files, reinstall: {remedy.command}"
    yield IMPORT_FAILED.finding(
        f"Importing PyTorch failed{raised(case)}.",
        "Read the whole traceback.",
        commands.run(commands.python, "-c", "import torch"),
        alternative=reinstall if remedy.command else None,
        confidence="unknown",
    )


@NUMPY_ABI.remark()
def numpy_abi(case: Case) -> Findings:
    # Any module can print NumPy's banner. From this release on, it is not torch's.
    mended_in = first_torch_for_numpy_2(case.evidence.python.system)
    version = numbers(case.evidence.torch.version)
    others = not version and case.text.has(IN_A_PACKAGE) and "torch" not in case.evidence.log
    if case.text.has(NUMPY_BANNER) and version < numbers(mended_in) and not others:
        manager = Manager(case.evidence)
        by_conda = "numpy" in case.evidence.environment.conda_packages
        command = manager.conda_install("numpy<2") if by_conda else manager.install("numpy<2")
        yield NUMPY_ABI.finding(
            step="Install NumPy 1.",
            command=command,
            alternative=f"Or update PyTorch to {mended_in} or later.",
            confidence=case.from_message,
        )
