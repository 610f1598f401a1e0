"""Which settings could be behind a failure, and so are worth an experiment."""

import re
from collections.abc import Iterator, Sequence

from kernodeck._engine import engine
from kernodeck._gpu.errors import NONE_VISIBLE, WRONG_LIBCUDA, Cuda
from kernodeck._gpu.log_patterns import OLD_DRIVER
from kernodeck._model.evidence import Evidence, Experiment
from kernodeck._model.plan import DRIVER_STAGES
from kernodeck._rules.case import Case, paths_of
from kernodeck._rules.cause import Tier
from kernodeck._rules.variables import has_own_rule, separator
from probe_worker.stages.interpreter import is_read_by_torch

MAX_EXPERIMENTS = 6


def suspects(case: Case) -> list[Experiment]:
    """The experiments to run, the likeliest first."""
    if case.stage is None or case.kind == "timeout" or case.run.ending == "interrupted":
        return []
    found = (*_variables(case), *_python_paths(case), *_library_paths(case))
    return [*list(dict.fromkeys(found))[:MAX_EXPERIMENTS], *_other_variables(case)]


def follow_ups(done: Sequence[Experiment]) -> list[Experiment]:
    """Once unsetting several variables has cured it, each half of them, until one is left."""
    groups = [x.entries for x in done if x.kind == "variable" and x.cured and x.entries]
    names = min(groups, key=len, default=())
    tried = {(x.variable, x.entries) for x in done}
    halves = (names[: len(names) // 2], names[len(names) // 2 :]) if names else ()
    return [x for x in map(_without, halves) if (x.variable, x.entries) not in tried]


def _without(names: Sequence[str]) -> Experiment:
    if len(names) == 1:
        return Experiment("variable", names[0])
    return Experiment("variable", entries=tuple(names))


def _other_variables(case: Case) -> Iterator[Experiment]:
    """Any variable that torch or its libraries read. Each try costs an import, so all go at once."""
    names = [name for name in case.variables if is_read_by_torch(name) and not has_own_rule(name)]
    if not names or case.stage in ("interpreter", "package") or case.kind == "wrong_result":
        return
    if all(finding._tier >= Tier.WEAK for finding in engine.explain(case)[:1]):
        yield from (_without([name]) for name in names if name in case.error.message)
        if len(names) > 1 or names[0] not in case.error.message:
            yield _without(names)


def _variables(case: Case) -> Iterator[Experiment]:
    names: list[str] = []
    if case.stage == "interpreter":
        names = [n for n in ("PYTHONHOME", "PYTHONPATH", "LD_PRELOAD") if case.variables.get(n)]
    elif case.stage == "driver" and (case.backend != "cuda" or case.cuda_error(*NONE_VISIBLE)):
        names = case.masks
    if case.stage in (*DRIVER_STAGES, "allocate") and not case.cuda_error(
        *WRONG_LIBCUDA, Cuda.NO_DEVICE, Cuda.OUT_OF_MEMORY, Cuda.DEVICES_UNAVAILABLE
    ):
        names = names + [name for name in case.variables if name.endswith("_ALLOC_CONF")]
    yield from (Experiment("variable", name) for name in names)


def _python_paths(case: Case) -> Iterator[Experiment]:
    e = case.evidence
    if case.stage not in ("package", "import", "build") or not e.package.found:
        return
    if case.stage == "build" and not case.has_exception:
        return  # The import went well, and the build is what it is.
    frames = (*case.error.frames, *case.run.frames)
    files = [shadow.path for shadow in e.torch.shadows]
    if e.package.hidden:
        files.append(e.package.origin or "")
    if e.python.cwd and any(_directly_in(e, file, e.python.cwd) for file in files):
        yield Experiment("folder")
    files += [frame.file for frame in frames if e.package.hidden or "torch" not in frame.file]
    for entry in filter(None, case.variables.get("PYTHONPATH", "").split(separator(e))):
        folder = paths_of(e).normpath(paths_of(e).join(e.python.cwd or "", entry))
        if any(file.startswith(folder + paths_of(e).sep) for file in files):
            yield Experiment("entry", "PYTHONPATH", (entry,))
    site = e.python.user_site
    if site and (site in case.error.message or any(file.startswith(site) for file in files)):
        yield Experiment("user_site")


def _directly_in(e: Evidence, file: str, folder: str) -> bool:
    """Whether the file is a module of that folder, or the `__init__` of a package there."""
    module = re.sub(r"[\\/]__init__\.py$", "", file)
    return bool(paths_of(e).dirname(module) == folder)


def _library_paths(case: Case) -> Iterator[Experiment]:
    e, folders = case.evidence, case.evidence.environment.library_folders
    if case.stage in ("interpreter", "package", "build") or case.kind == "wrong_result":
        return
    wrong_driver = case.cuda_error(*WRONG_LIBCUDA) or case.text.has(OLD_DRIVER)
    if case.cuda_errors and not wrong_driver:
        return  # The driver itself has answered, and no other library would change that.
    loaded = {paths_of(e).dirname(path) for path in e.torch.libraries}

    def suspect(entry: str, names: tuple[str, ...]) -> bool:
        if wrong_driver:
            return any(name.startswith("libcuda.so") for name in names)
        others = any(not name.startswith("libcuda.so") for name in names)
        # A failed load leaves nothing mapped, so any such folder may be it.
        failed_to_load = case.stage == "import" or case.optional or not loaded
        return others and bool(failed_to_load or paths_of(e).normpath(entry) in loaded)

    entries = tuple(entry for entry, names in folders.items() if suspect(entry, names))
    if len(entries) > 1:  # With two toolkits on the path, taking off one shows only the other.
        yield Experiment("entry", "LD_LIBRARY_PATH", entries)
    yield from (Experiment("entry", "LD_LIBRARY_PATH", (entry,)) for entry in entries)
