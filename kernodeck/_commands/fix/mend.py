"""Observe the failure, search for a change in a copy, and hand the proved one on to be applied."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace

from kernodeck._commands.fix import render, render_search
from kernodeck._commands.fix.apply import Applier
from kernodeck._commands.fix.dialogue import Dialogue
from kernodeck._fix import destination, installer
from kernodeck._fix.history import History
from kernodeck._fix.outcome import Attempt, Outcome, Result
from kernodeck._fix.packages import Difference
from kernodeck._fix.search import resolver
from kernodeck._fix.search.copy import Copy
from kernodeck._fix.search.errors import Impossible, Interrupted, Obstacle
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.goals import Goal
from kernodeck._fix.search.ideas import Ideas
from kernodeck._fix.search.inventory import Inventory
from kernodeck._fix.search.lab import Lab
from kernodeck._fix.search.states import Constraints
from kernodeck._fix.search.strategy import Proof, Search
from kernodeck._fix.search.trials import Trial, Trials
from kernodeck._fix.snapshot import Unusable, refuse_linked_packages
from kernodeck._model.text import shareable
from kernodeck._packages.applicable import fix_command, why_not_here, why_not_this_step
from kernodeck._packages.shell import real_path
from kernodeck._supervise.launch import LaunchError

MOST_SEARCHES = 4  # After a new build of PyTorch, the next failure gets a search of its own.


class Mender:
    def __init__(self, goal: Goal, dialogue: Dialogue, replaceable: Collection[str] = ()) -> None:
        self._goal, self._dialogue, self._replaceable = goal, dialogue, replaceable
        self._cancel, self._run = dialogue.cancel, os.urandom(8).hex()
        self._held, self._is_locked = ExitStack(), False
        self._met: list[Failure] = []
        self._wants_a_step = False  # Whether the last search has left no other candidate.

    def run(self) -> Result:
        first = self._goal.observe()
        self._dialogue.show_report(first)
        result = Result(first, first)
        with self._held:
            try:
                for _ in range(MOST_SEARCHES):
                    if self._cancel.is_set() or not self._mend_the_next(result):
                        break
            except Unusable as error:
                self._dialogue.say(f"kernodeck fix cannot go on. {error}")
                result.outcome = "refused"
            except Interrupted:
                self._dialogue.say("The search was interrupted, and has changed nothing.")
            if any(attempt.kept for attempt in result.attempts) and self._history.snapshots():
                command = fix_command(self._evidence, undo=True)
                self._dialogue.show(
                    render.how_to_undo(command, self._history, self._dialogue.style)
                )
        if self._cancel.is_set():
            result.outcome = "interrupted"
        elif result.outcome == "nothing_to_fix":
            found = "There is nothing to fix."
            if first.findings:
                found = (
                    "Nothing was changed. kernodeck fix has no change of packages to try for this, "
                    "so the next step above is one for you to take."
                )
            self._dialogue.say(found)
        return result

    def _mend_the_next(self, result: Result) -> bool:
        """Whether another search should follow."""
        goal, dialogue, report = self._goal, self._dialogue, result.after
        self._evidence = evidence = goal.environment_of(report)
        self._history = History(real_path(evidence.python.prefix or ""))
        if not self._history.prefix:
            return False
        self._refuse_an_unfinished_fix()
        start = Inventory(self._history.prefix, evidence.python)
        failure = goal.failure_in(report, start)
        if not (failure and failure.finding and failure.concerns_packages):
            return False
        if any(map(failure.is_like, self._met)):
            return False
        self._met.append(failure)
        if failure.edit:
            dialogue.show(render_search.edit(failure, dialogue.style))
        has_uv = resolver.can_run(start.prefix, self._cancel)
        constraints = Constraints(evidence, start, self._replaceable, has_uv)
        attempt = self._attempt(failure, constraints, result)
        if attempt:
            result.attempts.append(attempt)
            result.outcome = attempt.outcome
        return bool(attempt and attempt.outcome == "next_fault")

    def _attempt(
        self, failure: Failure, constraints: Constraints, result: Result
    ) -> Attempt | None:
        """None if there is nothing to try."""
        dialogue, finding = self._dialogue, failure.finding
        ideas = Ideas(failure, constraints.start, constraints)
        assert finding
        candidates = [idea for idea in ideas.all() if idea.step or not self._wants_a_step]
        if self._wants_a_step and not candidates:
            return None
        step = finding._change
        attempt = Attempt(finding.code, shareable(step.command) if step else None, "refused")
        reason = why_not_here(self._evidence) if candidates or step else None
        if not reason and step and (step.needs_a_person or not candidates):
            reason = why_not_this_step(finding)
        if reason:
            dialogue.say(f"kernodeck fix does not run this fix. {reason}")
            return attempt
        if candidates:
            dialogue.show(render_search.plan(candidates, self._goal, failure, dialogue.style))
        if not constraints.has_a_resolver:
            dialogue.say(
                "uv cannot run on this system or path, so only a finding's own step is tried."
            )
        staying = render_search.staying(ideas.staying(), dialogue.style)
        if not candidates:
            dialogue.show_lines(staying)
            return attempt if staying or not constraints.has_a_resolver else None
        self._refuse_what_could_not_be_applied(constraints.start)
        if not dialogue.consents("Start the search?"):
            return replace(attempt, outcome="proposed")

        self._lock()
        trials: list[Trial] = []
        proof = self._search(failure, constraints, trials)
        attempt = replace(attempt, trials=tuple(trials))
        if not isinstance(proof, Proof):
            dialogue.show_lines([] if any(idea.step for idea in candidates) else staying)
            return replace(attempt, outcome=proof)
        self._wants_a_step = proof.state.step is None
        applier = Applier(self._goal, constraints, self._history, dialogue, self._run)
        attempt, after = applier.apply(attempt, failure, proof)
        result.after = after if attempt.kept and after else result.after
        return attempt

    def _search(
        self, failure: Failure, constraints: Constraints, trials: list[Trial]
    ) -> Proof | Outcome:
        dialogue, style, history = self._dialogue, self._dialogue.style, self._history

        def on_start(number: int, label: str, packages: Sequence[Difference]) -> None:
            dialogue.show(render_search.begun(number, label, packages, style))

        def on_end(trial: Trial) -> None:
            trials.append(trial)
            dialogue.show(render_search.ended(trial, style))

        dialogue.show("")
        try:
            copy = Copy(self._evidence.python, history.copy, self._cancel)
            lab = Lab(self._goal, constraints, copy, self._cancel, history.note_installer)
            search = Search(Trials(failure, lab, on_start, on_end))
            proof = search.run()
        except (Obstacle, Impossible, LaunchError, OSError) as error:
            dialogue.say(f"The search cannot go on, and has changed nothing. {error}")
            return "failed"
        finally:
            history.remove_the_copy()
        if proof:
            return proof
        dialogue.say(render_search.nothing_found(trials, search.reached_its_bound))
        return "failed" if all(t.result == "impossible" for t in trials) else "not_helped"

    def _refuse_what_could_not_be_applied(self, start: Inventory) -> None:
        """Better now than after the search."""
        refuse_linked_packages(start.prefix, start.installed.values())
        destination.confined([], self._evidence)
        manager = self._evidence.environment.manager
        if manager not in ("pip", "conda"):
            installer.located([(manager.removesuffix("-project"),)])

    def _lock(self) -> None:
        if self._is_locked:
            return
        try:
            self._held.enter_context(self._history.locked())
        except OSError as error:
            raise Unusable(f"{self._history.folder} cannot be written: {error.strerror}.") from None
        self._is_locked = True
        self._refuse_an_unfinished_fix()

    def _refuse_an_unfinished_fix(self) -> None:
        """What a killed installer left half done is no ground to build on."""
        if self._evidence.target.via:
            return
        if any(snapshot.is_half_done for snapshot in self._history.snapshots()):
            raise Unusable(
                "Another fix of this environment is running, or a fix or an undo was cut off. If "
                f"none is running, go back first with: {fix_command(self._evidence, undo=True)}"
            )
