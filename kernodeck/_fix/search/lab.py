"""The experiments: puts the copy into a state, and runs a replay, the goal or other imports there."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from kernodeck import _knowledge
from kernodeck._fix import destination, installer
from kernodeck._fix.search.copy import Copy
from kernodeck._fix.search.describing import describe, links_of
from kernodeck._fix.search.errors import Impossible, Interrupted
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.goals import Goal
from kernodeck._fix.search.inventory import Inventory
from kernodeck._fix.search.process import capture
from kernodeck._fix.search.resolver import Resolver
from kernodeck._fix.search.states import Constraints, State, Wishes, is_of_the_build
from kernodeck._model.change import Change
from kernodeck._model.report import Report
from kernodeck._packages.packages import is_public, module_named
from kernodeck._packages.pins import name_of

IMPORT_S = 300
MOST_KNOWN_ORPHANS = 2
# The current folder is not on the path of a script either.
REPLAY = "import os, sys; sys.path[:] = filter(None, sys.path)\n{}\nos._exit(0)"
RUN_EACH = """
for number, code in enumerate({!r}):
    try: exec(code)
    except BaseException: pass
    else: print("\\npassed", number, flush=True)"""


class Lab:
    def __init__(
        self,
        goal: Goal,
        constraints: Constraints,
        copy: Copy,
        cancel: threading.Event,
        on_installer: Callable[[int], None],
    ) -> None:
        self.goal, self._evidence, self.constraints = goal, constraints.evidence, constraints
        self._copy, self._cancel, self._on_installer = copy, cancel, on_installer
        self.resolver = Resolver(self._evidence, constraints.start, copy, cancel)
        self.orphans: dict[State, list[str]] = {}  # What each state has to do without.
        self.versions: dict[State, Mapping[str, str]] = {}
        self.reports: dict[State, Report] = {}  # The goal's, wherever it has run.
        self._failures: dict[tuple[State, str | None], Failure | None] = {}
        self._resolved: dict[frozenset[str], State] = {}
        self._is_on_the_index: dict[str, bool] = {}
        self._state: State | None = None
        self._inventory = constraints.start
        self._is_fresh = False  # Whether nothing has been installed or run since it was renewed.

    def resolve(self, wishes: Wishes) -> State:
        """It raises `Impossible` if no environment grants them."""
        key = frozenset(wishes.values())
        if key not in self._resolved:
            try:
                self._resolved[key] = self._resolve(wishes)
            except Impossible as error:
                raise Impossible(self.constraints.explained(str(error), wishes)) from None
        return self._resolved[key]

    def _resolve(self, wishes: Wishes) -> State:
        self.enter(State())
        pins = self._solution(wishes)
        pins = {n: v for n, v in pins.items() if self.constraints.start.versions.get(n) != v}
        if of_the_build := [n for n in pins if is_of_the_build(n) or n in self.constraints.fixed]:
            raise Impossible(f"it would change {of_the_build[0]}")
        if private := next(filter(self._may_be_the_projects_own, pins), None):
            raise Impossible(
                f"{private} may come from the project's own source: install it yourself"
            )
        if strange := next(filter(self._may_be_a_strangers, pins), None):
            raise Impossible(f"the index lacks the installed {strange}, so its own may be another")
        return State(tuple(sorted(pins.items())))

    def _solution(self, wishes: Wishes) -> dict[str, str]:
        """It gives up as few packages as it can, and a well-known one only if no release fits."""
        constraints = self.constraints
        orphans = constraints.little_known
        unasked = {name for name in orphans if constraints.start.note_of(name, "REQUESTED") is None}
        if unasked != orphans:
            with suppress(Impossible):
                return self.resolver.solve(*constraints.question(wishes, unasked))
        while True:
            try:
                return self.resolver.solve(*constraints.question(wishes, orphans))
            except Impossible as error:
                further = constraints.orphan_in_the_way(str(error), {*orphans, *wishes})
                if not further or len(orphans - constraints.little_known) == MOST_KNOWN_ORPHANS:
                    raise
                orphans = {*orphans, further}

    def _may_be_the_projects_own(self, name: str) -> bool:
        """The search does not use the sources in a project's files, so it could get a stranger's."""
        is_new = name not in self.constraints.start.versions and not module_named(name)
        project = self.constraints.project
        return is_new and project.has_own_sources and name in project.requirements

    def _may_be_a_strangers(self, name: str) -> bool:
        """Anyone can publish a package under the name of one that came from a private index."""
        version = self.constraints.start.versions.get(name)
        if version is None or module_named(name) or name in self.constraints.replaceable:
            return False
        if name not in self._is_on_the_index:
            self._is_on_the_index[name] = self.resolver.has(name, version)
        return not self._is_on_the_index[name]

    def enter(self, state: State) -> Inventory:
        """It raises `Impossible` if the state cannot be installed, or breaks a requirement."""
        if state != self._state:
            self._state = None
            if not self._is_fresh:
                self._copy.renew()
            self._is_fresh = state == State()
            with self._copy.sealed():
                if state.step:
                    self._take_the_step(state.step)
                elif state.pins:
                    self.resolver.install("--no-deps", *state.requirements)
                self._inventory = self._without_broken_orphans(state)
            self._state, self.versions[state] = state, self._inventory.versions
        return self._inventory

    def _without_broken_orphans(self, state: State) -> Inventory:
        self.orphans[state] = []
        # The resolver has left a well-known package broken only if there was no other way.
        may_go = self.constraints.little_known if state.step else self.constraints.dependencies
        while True:
            now = Inventory(self._copy.prefix, self._evidence.python)
            broken = self.constraints.broken_in(now, by_a_step=bool(state.step))
            unneeded = {c.package for c in broken} - now.needed
            orphans = sorted(unneeded & may_go)
            if not orphans or set(orphans) & set(self.orphans[state]):
                break
            self.resolver.uninstall(orphans)
            self.orphans[state] += orphans
        if broken:
            first = broken[0]
            raise Impossible(f"it would break {first.package}, which needs {first.requirement}")
        return now

    def _take_the_step(self, change: Change) -> None:
        """By its own commands, unless those would edit a project. Then uv stands in for them."""
        copy = self._copy
        steps = [tuple(copy.twin_of(w) if os.path.isabs(w) else w for w in s) for s in change.steps]
        if not all({copy.python, copy.prefix}.intersection(step) for step in steps):
            self.resolver.uninstall(change.removals)
            again = (f"--reinstall-package={name_of(one)}" for one in change.requirements)
            index = [f"--index={change.index_url}"] if change.index_url else []
            self.resolver.install(*change.requirements, *again, *index)
            return
        python = replace(self._evidence.python, prefix=copy.prefix, executable=copy.python)
        there = replace(self._evidence, python=python)
        env = destination.variables(there) | {"CONDA_REGISTER_ENVS": "false"}
        for step in destination.confined(installer.located(steps), there):
            why = installer.run(step, env, self._cancel, self._on_installer, to_stderr=True)
            if self._cancel.is_set():
                raise Interrupted
            if why:
                raise Impossible(why.rstrip("."))

    def failure(self, state: State, imports: str | None) -> Failure | None:
        """How these imports fail in that state or, without any, how the goal does."""
        if (state, imports) not in self._failures:
            inventory = self.enter(state)
            self._is_fresh = False
            if imports:
                said = replay(self._copy.python, imports, self.goal, self._cancel)
                failure = describe(links_of(said), inventory) if said else None
            else:
                self.reports[state] = self.goal.try_in(self._copy)
                failure = self.goal.failure_in(self.reports[state], inventory)
            self._failures[state, imports] = failure
        return self._failures[state, imports]

    def broken_import(self, state: State) -> str | None:
        """The import of a well-known module that works in the user's environment, and not here."""
        imports = list(map(_import_of, self._modules_at_risk(self.enter(state))))
        if not imports:
            return None
        self._is_fresh = False
        argv = [self._copy.python, "-c", REPLAY.format(RUN_EACH.format(imports))]
        said = capture(argv, _variables(self.goal), IMPORT_S, self._cancel).output
        passed = set(map(int, re.findall(r"^passed (\d+)$", said, re.M)))
        # Each of the others is tried alone, since one before it may have ended the process.
        others = (one for number, one in enumerate(imports) if number not in passed)
        return next(
            (i for i in others if self.failure(state, i) and not self.failure(State(), i)), None
        )

    def _modules_at_risk(self, now: Inventory) -> list[str]:
        start = self.constraints.start
        changed = {name for name in now.versions if now.versions[name] != start.versions.get(name)}
        modules: set[str] = set()
        for name in now.versions.keys() & start.versions.keys():
            used = {name, *now.uses[name], *now.below(name)}
            if changed & used or (name == "torch" and "numpy" in changed):  # It does not say so.
                modules.update(filter(is_public, start.modules_of(name)))
        return sorted(modules, key=lambda module: (module != "torch", module))


def _import_of(module: str) -> str:
    """With the names that make a lazy package load something."""
    names = _knowledge.read("libraries.toml")["lazy"].get(module, ())
    return "; ".join([f"import {module}", *(f"{module}.{name}" for name in names)])


def replay(python: str, imports: str, goal: Goal, cancel: threading.Event) -> str | None:
    """What these imports print when they fail. None if they work."""
    argv = [python, "-X", "faulthandler", "-c", REPLAY.format(imports)]
    ended = capture(argv, _variables(goal), IMPORT_S, cancel)
    if ended.status is None:
        return f"The import did not end within {IMPORT_S} s."
    return (ended.errors or f"Python exited with status {ended.status}.") if ended.status else None


def _variables(goal: Goal) -> dict[str, str]:
    merged = {**os.environ, **goal.target.env, "NO_COLOR": "1"}
    return {name: value for name, value in merged.items() if value is not None}
