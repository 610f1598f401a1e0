"""Make a proved change in the real environment: propose, ask, save, install and confirm."""

from collections.abc import Mapping
from dataclasses import replace

from kernodeck._commands.fix import render, render_search
from kernodeck._commands.fix.dialogue import Dialogue
from kernodeck._commands.fix.undo import put_back
from kernodeck._fix import destination, installer, manifests, packages, processes
from kernodeck._fix.history import History
from kernodeck._fix.outcome import Attempt, Outcome, Undone, judge
from kernodeck._fix.search import lasting_runs, remedy, trial_streams
from kernodeck._fix.search.errors import Interrupted
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.goals import Goal
from kernodeck._fix.search.inventory import Inventory
from kernodeck._fix.search.lab import replay
from kernodeck._fix.search.states import Constraints
from kernodeck._fix.search.strategy import Proof
from kernodeck._fix.snapshot import Record, Snapshot, Unusable, content, write_manifest
from kernodeck._model.change import Arguments
from kernodeck._model.report import Report
from kernodeck._model.text import listed
from kernodeck._packages.packages import normalized
from kernodeck._packages.pins import name_of
from kernodeck._packages.shell import real_path


class Applier:
    def __init__(
        self, goal: Goal, constraints: Constraints, history: History, dialogue: Dialogue, run: str
    ) -> None:
        self._goal, self._evidence, self._constraints = goal, constraints.evidence, constraints
        self._history, self._run = history, run
        self._dialogue, self._cancel = dialogue, dialogue.cancel

    def apply(
        self, attempt: Attempt, failure: Failure, proof: Proof
    ) -> tuple[Attempt, Report | None]:
        """The attempt as it ended, with the report on the changed environment if there is one."""
        dialogue, prefix, evidence = self._dialogue, self._history.prefix, self._evidence
        environment, style, start = evidence.environment, dialogue.style, self._constraints.start
        change = remedy.change_for(proof, self._constraints)
        expected = packages.version_differences(start.versions, proof.versions)
        project = manifests.files_of(environment)
        rewrite = manifests.rewritten(environment, change.edit) if change.edit else None
        dialogue.show(render.proposal(attempt.code, change, expected, project, rewrite, style))
        dialogue.show(render_search.proved(proof, self._goal, style))
        users, builds = processes.using(prefix), packages.own_builds(prefix)
        dialogue.show_lines(render.in_use(users, style))
        command = remedy.shareable_command(proof, change)
        attempt = replace(attempt, command=command, in_use_by=tuple(users.names))
        named = {*map(name_of, (*change.requirements, *change.removals))}
        named.update(package.name for package in expected)
        if not self._may_replace({n: what for n, what in builds.items() if name_of(n) in named}):
            return attempt, None
        steps = installer.located([*change.rehearsal, *change.steps])
        steps = destination.confined(steps, evidence)
        if not dialogue.consents("Apply this fix?"):
            return replace(attempt, outcome="proposed"), None

        now = manifests.rewritten(environment, change.edit) if change.edit else None
        if packages.installed(prefix) != start.installed or now != rewrite:
            raise Unusable("The environment changed after it was checked. Run the command again.")
        words = {name_of(word) for step in steps for word in step}
        about = Record(
            run=self._run,
            code=attempt.code,
            packages=start.installed,
            manifests=project,
            asked_for=tuple(sorted(filter(None, words))),
        )
        snapshot = self._take_snapshot(about, rewrite)
        if snapshot is None or not self._install(snapshot, rewrite, steps):
            undone = self._put_back(snapshot) if snapshot else None
            outcome: Outcome = "interrupted" if self._cancel.is_set() else "failed"
            kept = undone is not None and not undone.whole
            return replace(attempt, outcome=outcome, kept=kept, undo=undone), None

        # A project's tool resolves for itself, and may replace more than the copy has shown.
        left = packages.own_builds(prefix)
        gone = {n: what for n, what in builds.items() if left.get(n) != what}
        gone = {n: what for n, what in gone.items() if name_of(n) not in named}
        if gone and not (
            self._may_replace(gone) and dialogue.consents("Keep the fix all the same?")
        ):
            undone = self._put_back(snapshot)
            return replace(attempt, kept=not undone.whole, undo=undone), None
        return self._confirm(attempt, failure, proof, snapshot)

    def _confirm(
        self, attempt: Attempt, failure: Failure, proof: Proof, snapshot: Snapshot
    ) -> tuple[Attempt, Report]:
        """See that the environment does as its copy did, and offer the undo if it does not."""
        dialogue, style, constraints = self._dialogue, self._dialogue.style, self._constraints
        assert failure.report
        now = Inventory(snapshot.prefix, self._evidence.python)
        after = proof.report
        if not self._is_as_proved(now, proof):
            dialogue.say("Running the command again." if self._goal.argv else "Checking again.")
            after = self._goal.observe_again()
            if seen := lasting_runs.seen_of(after):  # Its report would say that it has finished.
                dialogue.say(seen)
            else:
                dialogue.show_report(after)
        broken = constraints.broken_in(now, by_a_step=bool(proof.state.step))
        outcome = judge(failure, proof.left, self._goal.failure_in(after, now))
        if outcome != "interrupted" and (broken or constraints.build_changed(now, proof.versions)):
            outcome = "made_worse"
        changed = packages.differences(snapshot.record.packages, snapshot.record.packages_after)
        dialogue.show(render.comparison(failure.report, after, changed))
        dialogue.show(render.verdict(outcome, broken, style))
        if outcome == "fixed" and lasting_runs.seen_of(after):
            dialogue.say("Your command was not seen to end. Run it, and see that it does its work.")
        elif outcome == "fixed" and self._goal.argv and trial_streams.is_input_lost():
            dialogue.say("It was tried without input. If it reads any, run it again to be sure.")
        attempt = replace(attempt, outcome=outcome, packages=tuple(changed), kept=True)
        if outcome in ("not_helped", "made_worse"):
            if dialogue.consents("Undo the change?"):
                undone = self._put_back(snapshot)
                attempt = replace(attempt, kept=not undone.whole, undo=undone)
        elif pins := remedy.lasting(proof, constraints.project):
            attempt = replace(attempt, lasting=tuple(map(constraints.project.line_for, pins)))
            if not self._evidence.environment.project:  # A project's tool has written them down.
                dialogue.show(render_search.lasting(pins, constraints.project, style))
        return attempt, after

    def _is_as_proved(self, now: Inventory, proof: Proof) -> bool:
        """With the copy's versions and its imports, the user's command need not run once more."""
        if not (self._goal.argv and proof.replay) or proof.left or now.versions != proof.versions:
            return False
        python = real_path(self._evidence.python.executable or "")
        try:
            return replay(python, proof.replay, self._goal, self._cancel) is None
        except Interrupted:
            return True  # The change is whole, and is the one that was proved.

    def _may_replace(self, builds: Mapping[str, str]) -> bool:
        """Name the user's own builds that the fix replaces. --yes alone is no consent to that."""
        dialogue = self._dialogue
        dialogue.show_lines(render.own_builds(builds, dialogue.style))
        allowed = self._constraints.replaceable
        options = [f"--replace {name}" for name in builds if normalized(name) not in allowed]
        if options and dialogue.is_unattended:
            dialogue.say(
                "--yes alone never replaces a checkout or a fork. "
                f"Run the command without --yes, or add: {' '.join(options)}"
            )
            return False
        return True

    def _take_snapshot(self, about: Record, rewrite: manifests.Rewrite | None) -> Snapshot | None:
        self._dialogue.say("Saving the present state, then starting the installer.")
        try:
            snapshot = self._history.take(about, self._cancel)
        except OSError as error:
            why = error.strerror or "interrupted"
            self._dialogue.say(f"Nothing was changed, because no undo could be prepared: {why}.")
            return None
        if rewrite and content(rewrite.path) != rewrite.before.encode():
            snapshot.discard()
            raise Unusable(f"{rewrite.path} has just been edited. Run the command again.")
        return snapshot

    def _install(
        self, snapshot: Snapshot, rewrite: manifests.Rewrite | None, steps: list[Arguments]
    ) -> bool:
        """Whether the whole change was made."""
        dialogue, on_start = self._dialogue, self._history.note_installer
        env, to_stderr = destination.variables(self._evidence), not dialogue.terminal.wants_text
        try:
            if rewrite:
                write_manifest(rewrite.path, rewrite.after.encode())
            for step in steps:
                failure = installer.run(step, env, self._cancel, on_start, to_stderr)
                if failure or self._cancel.is_set():
                    break
            else:
                snapshot.finish()
                return True
        except OSError as error:
            failure = f"A file could not be written: {error}."
        dialogue.say("The fix was interrupted." if self._cancel.is_set() else str(failure))
        return False

    def _put_back(self, snapshot: Snapshot) -> Undone:
        try:
            record = snapshot.record if snapshot.record.finished else snapshot.observed()
        except OSError as error:
            raise Unusable(
                f"The environment cannot be read, so no undo was made: {error}."
            ) from None
        added = sorted(record.packages_after.keys() - record.packages.keys())
        if added and not record.finished:  # No table has shown them, and one may be the user's.
            self._dialogue.say(f"Taking back what was installed so far: {listed(added)}.")
        return put_back(snapshot, record, self._evidence.python, self._dialogue)
