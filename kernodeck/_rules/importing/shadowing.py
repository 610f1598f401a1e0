"""Something of the user's is loaded in place of what PyTorch needs."""

import re
import sys

from kernodeck._gpu.log_patterns import CUDNN_VERSION, NVIDIA_SYMBOL, wordings
from kernodeck._model.evidence import Experiment
from kernodeck._model.facts import Shadow
from kernodeck._model.report import Finding, Severity
from kernodeck._model.text import listed, private
from kernodeck._packages import packages
from kernodeck._packages.shell import Commands, Secret
from kernodeck._rules.candidates import candidates
from kernodeck._rules.case import Case, paths_of
from kernodeck._rules.cause import ANY_KIND, CAUSES, OPTIONAL, WORK_STAGES, Findings, Tier
from kernodeck._rules.importing.import_failed import IMPORT_FAILED
from kernodeck._rules.importing.libraries import MIXED_NVIDIA_WHEELS, stray_wheels
from kernodeck._rules.packages.conflict import CIRCULAR
from kernodeck._rules.packages.lacks import NO_NAME, lack_in
from kernodeck._rules.variables import remaining
from kernodeck._text.phrases import pattern

TORCH_SHADOWED = CAUSES["torch_shadowed"]
STDLIB_SHADOWED = CAUSES["stdlib_shadowed"]
LIBRARY_SHADOWED = CAUSES["library_shadowed"]
MODULE_SHADOWED = CAUSES["module_shadowed"]

NOT_REAL_TORCH = wordings("not_real_torch")
NOT_A_PACKAGE = pattern(("is not a package", r"; '\w{1,60}' is not a package"), "consider renaming")
SOURCE_TREE = pattern("pytorch has loaded the `torch/_C` folder")
NO_COMPILED_TORCH = pattern(("No module named", r"no module named 'torch\._C'(?!;)"))


def drop_entries(case: Case, cure: Experiment) -> tuple[str, str, str | None]:
    """The proof, the next step and its command, for entries taken off a search path."""
    name, commands = str(cure.variable), Commands(case.evidence)
    folders = private(listed(entry or '""' for entry in cure.entries), "one folder")
    kept = remaining(case.evidence, name, cure.entries)
    command = (
        commands.export(name, Secret(kept, "THE_OTHER_FOLDERS")) if kept else commands.unset(name)
    )
    verb = "is" if len(cure.entries) == 1 else private("are", "is")
    step = f"Take {'it' if len(cure.entries) == 1 else 'them'} off {name}, also where it is set."
    return f"once {folders} {verb} off {name}", step, command


def _proof(case: Case) -> str | None:
    if case.cure("folder"):
        return "from another folder"
    cure = case.cure("entry", "PYTHONPATH")
    return drop_entries(case, cure)[0] if cure else None


@TORCH_SHADOWED.rule(
    "package", "import", "build", supersedes=("stdlib_shadowed", "library_shadowed")
)
def torch_shadowed(case: Case) -> Findings:
    package = case.evidence.package
    if case.stage is None:
        in_a_folder = any(not packages.is_installed(f.file) for f in case.error.frames[:1])
        if case.text.has(SOURCE_TREE) or (in_a_folder and case.text.has(NO_COMPILED_TORCH)):
            step = "Run Python from another folder than PyTorch's source tree."
            yield TORCH_SHADOWED.finding("PyTorch's source folder was imported.", step)
        elif package.origin or (case.text.has(NOT_REAL_TORCH) and not case.evidence.torch.shadows):
            yield TORCH_SHADOWED.finding(confidence="likely")
            if not package.origin:
                yield from candidates("torch lacks its usual contents.", "stdlib_shadowed")
        return
    origin = package.origin or ""
    installed = re.search(r"(site|dist)-packages", origin)
    if not package.found or package.compiled or installed:
        return
    is_folder = paths_of(case.evidence).basename(origin).startswith("__init__")
    if case.stage == "build" and not case.has_exception:
        return  # It answers as PyTorch does.
    if is_folder and not (package.hidden or case.stage == "build"):
        return  # The only torch there is, and it fails in its own way.
    what = private(
        paths_of(case.evidence).dirname(origin) if is_folder else origin, "Something named torch"
    )
    proof = _proof(case)
    yield TORCH_SHADOWED.finding(
        f"{what} is imported in place of PyTorch" + (f", which imports {proof}." if proof else "."),
        f"Rename that {'folder, or run from another' if is_folder else 'file'}.",
    )


@STDLIB_SHADOWED.rule(
    "import", kinds=ANY_KIND, supersedes=("library_shadowed", "library_missing", "import_failed")
)
def own_file_hides_what_torch_imports(case: Case) -> Findings:
    shadows, proof = case.evidence.torch.shadows, _proof(case)
    blamed = {frame.file for frame in (*case.error.frames, *case.run.frames)}
    named = [s for s in shadows if s.path in blamed or f"'{s.module}'" in case.error.message]
    tried = [
        x for x in case.evidence.experiments if x.kind == "folder" or x.variable == "PYTHONPATH"
    ]
    refuted = tried and all(x.cured is False for x in tried)
    if not shadows or not (proof or named or (case.kind == "error" and not refuted)):
        return
    culprits = named or shadows
    code = STDLIB_SHADOWED if culprits[0].stdlib else LIBRARY_SHADOWED
    paths = private(listed(shadow.path for shadow in culprits), "A file of yours")
    hidden = "a standard module" if culprits[0].stdlib else "a package"
    yield code.finding(
        f"{paths} hides {hidden} that PyTorch needs" + (f": it imports {proof}." if proof else "."),
        f"Rename {'it' if len(culprits) == 1 else private('them', 'it')}.",
        confidence="confirmed" if proof else "likely",
        action="change_code",
    )


@LIBRARY_SHADOWED.rule(
    "import", "build", *WORK_STAGES, needs_stage=True, kinds=ANY_KIND, tier=Tier.PROVED
)
def search_path_cures(case: Case) -> Findings:
    works = "imports" if case.stage == "import" else "works"
    if cure := case.cure("entry"):
        proof, step, command = drop_entries(case, cure)
        hides = case.evidence.torch.shadows or case.evidence.package.hidden
        if cure.variable == "PYTHONPATH" and not hides:  # Such as a sitecustomize there.
            summary = f"PyTorch {works} {proof}, so something in that folder breaks it."
            yield IMPORT_FAILED.finding(summary, step, command, action="change_setting")
        else:
            summary = f"Another copy of a library hides PyTorch's own: PyTorch {works} {proof}."
            yield LIBRARY_SHADOWED.finding(summary, step, command)
    elif case.cure("user_site"):
        site = private(f" ({case.evidence.python.user_site})", "")
        yield LIBRARY_SHADOWED.finding(
            f"PyTorch {works} without your user site{site}, which hides a package.",
            "Turn the user site off, or uninstall the package from it.",
            Commands(case.evidence).export("PYTHONNOUSERSITE", "1"),
        )


@LIBRARY_SHADOWED.rule("import", *WORK_STAGES)
def nvidia_library_differs(case: Case) -> Findings:
    cudnn, symbol = case.text.has(CUDNN_VERSION), case.text.value(NVIDIA_SYMBOL)
    if not (cudnn or symbol) or stray_wheels(case):
        return
    seen = "One of NVIDIA's libraries is of another version than PyTorch was built with."
    tried = case.experiments("entry", "LD_LIBRARY_PATH")
    if case.surveyed:
        if any(case.evidence.environment.library_folders.values()) and not any(
            x.cured is False for x in tried
        ):
            yield LIBRARY_SHADOWED.finding(seen, confidence="likely")
    elif cudnn or case.variables.get("LD_LIBRARY_PATH"):
        yield LIBRARY_SHADOWED.finding(seen, confidence="likely")
    elif str(symbol).lower() in ("nvjitlink", "cublas"):  # Wheels seldom mix these up.
        step = (
            "Take the CUDA toolkit's folder off LD_LIBRARY_PATH: its library hides PyTorch's own."
        )
        other = "If that variable is not set, reinstall PyTorch with its NVIDIA wheels."
        yield LIBRARY_SHADOWED.finding(seen, step, alternative=other, confidence="likely")
    elif str(symbol).lower() == "nccl":
        # The toolkit has no NCCL to hide the wheel's, whereas two NCCL wheels share one folder.
        step = "Reinstall the nvidia-nccl wheel that this PyTorch asks for, and remove any other."
        other = "Or another NCCL hides it: take that off LD_LIBRARY_PATH and LD_PRELOAD."
        yield MIXED_NVIDIA_WHEELS.finding(seen, step, alternative=other, confidence="likely")
    else:
        yield from candidates(seen, "library_shadowed", "mixed_nvidia_wheels")


def _hiding(case: Case) -> list[Shadow]:
    """The user's files that hide a well-known package, unless the project is that package."""
    known = case.evidence.requirements
    own = ("torch", packages.module_named(known.project.name or ""))
    return [s for s in known.shadows if packages.is_public(s.module) and s.module not in own]


def _hides(shadow: Shadow, severity: Severity) -> Finding:
    name, path = shadow.module, re.sub(r"[\\/]__init__\.py$", "", shadow.path)
    return MODULE_SHADOWED.finding(
        f"{private(path, 'A file or folder of yours')} is imported in place of the installed {name}.",
        f"Rename your own {name}, or run from another folder.",
        severity=severity,
    )


@MODULE_SHADOWED.remark()
def would_hide_a_package(case: Case) -> Findings:
    """If torch itself has not imported, its own rules have looked at these files."""
    if case.evidence.torch.imported:
        yield from (_hides(shadow, "warning") for shadow in _hiding(case))


@MODULE_SHADOWED.rule(
    OPTIONAL, tier=Tier.PREREQUISITE, supersedes=("package_conflict", "package_missing")
)
def hides_what_was_imported(case: Case) -> Findings:
    lack, files = lack_in(case), {frame.file for frame in case.error.frames}
    wanted = lack.what.partition(".")[0] if lack and lack.is_of_module else None
    for shadow in _hiding(case):
        if shadow.module == wanted or (shadow.path in files and shadow.module != case.subject):
            yield _hides(shadow, "error")


@MODULE_SHADOWED.rule(OPTIONAL, supersedes=("package_conflict", "package_missing"))
def own_file_hides_a_package(case: Case) -> Findings:
    lack = lack_in(case)
    name = lack.what.partition(".")[0] if lack and lack.is_of_module else ""
    if name == "torch" or name in sys.stdlib_module_names or not packages.is_public(name):
        return
    own = (f.file for f in case.error.frames if packages.owner_of(f.file).kind == "user")
    running = next((file for file in own if re.split(r"[\\/]", file)[-1] == f"{name}.py"), None)
    if case.text.has(NOT_A_PACKAGE) or (running and case.text.has(CIRCULAR)):
        path = running or f"A file named {name}.py"
    elif not (path := _found_among_own_files(case, name) or ""):
        return
    by_the_user = all(owner.kind == "user" for owner in packages.callers(case.error.frames)[:1])
    yield MODULE_SHADOWED.finding(
        f"{private(path, 'A file or folder of yours')} is imported in place of the package {name}.",
        f"Rename your own {name}, or run from another folder.",
        alternative="If you did mean your own, it lacks that name." if by_the_user else None,
        confidence="likely",
    )


def _found_among_own_files(case: Case, name: str) -> str | None:
    """An ImportError says where the module lies."""
    found = case.text.first(NO_NAME)
    if not found or found.match["module"] != name:
        return None
    path = found.match["path"] or ""
    return path if path.endswith(".py") and packages.owner_of(path).kind == "user" else None
