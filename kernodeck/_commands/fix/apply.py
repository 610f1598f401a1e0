"""Check, propose, apply and check again, for one finding after another."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace

from kernodeck._commands.fix import render
from kernodeck._commands.fix.dialogue import Dialogue
from kernodeck._commands.fix.undo import put_back
from kernodeck._fix import conflicts, destination, installer, manifests, packages, processes
from kernodeck._fix.history import History
from kernodeck._fix.outcome import Attempt, Outcome, Result, Undone, judge
from kernodeck._fix.snapshot import Record, Snapshot, Unusable, content, write_manifest
from kernodeck._formats import text
from kernodeck._model.change import Arguments, Change
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import listed, shareable
from kernodeck._packages.applicable import fix_command, fixable, why_not
from kernodeck._packages.pins import name_of
from kernodeck._packages.shell import real_path


class Fixer:
    def __init__(
        self,
        first: Report,
        check: Callable[[], Report],
        dialogue: Dialogue,
        replaceable: Iterable[str] = (),
    ) -> None:
        self._replaceable = set(map(name_of, replaceable))
        self._check, self._dialogue, self._cancel = check, dialogue, dialogue.cancel
        self._evidence = first._evidence
        self._history = History(real_path(self._evidence.python.prefix or ""))
        self._result = Result(first, first)
        self._run = os.urandom(8).hex()
        self._tried: set[tuple[Arguments, ...]] = set()
        self._held, self._is_locked = ExitStack(), False

    def run(self) -> Result:
        result = self._result
        self._show(result.before)
        with self._held:
            try:
                self._refuse_an_unfinished_fix()
                while (finding := self._next_finding()) and finding._change:
                    result.outcome = self._mend(finding, finding._change)
                    if result.outcome not in ("fixed", "next_fault"):
                        break
            except Unusable as error:
                self._dialogue.say(f"kernodeck fix cannot go on. {error}")
                result.outcome = "refused"
            if any(attempt.kept for attempt in result.attempts):
                self._show_how_to_undo()
        if self._cancel.is_set():
            result.outcome = "interrupted"
        elif result.outcome == "nothing_to_fix":
            found = "There is nothing to fix."
            if result.before.findings:
                found = (
                    "Nothing was changed. kernodeck fix only installs Python packages, so the "
                    "next step above is one for you to take."
                )
            self._dialogue.say(found)
        return result

    def _next_finding(self) -> Finding | None:
        """The first with a package fix that was not tried yet. Errors come before warnings."""
        if self._cancel.is_set():
            return None
        findings = fixable(self._result.after)
        return next((f for f in findings if f._change and f._change.steps not in self._tried), None)

    def _mend(self, finding: Finding, change: Change) -> Outcome:
        self._tried.add(change.steps)
        attempt = self._attempt(finding, change)
        self._result.attempts.append(attempt)
        return attempt.outcome

    def _attempt(self, finding: Finding, change: Change) -> Attempt:
        dialogue, prefix, evidence = (
            self._dialogue,
            self._history.prefix,
            self._result.after._evidence,
        )
        attempt = Attempt(finding.code, shareable(change.command), "refused")
        if reason := why_not(finding, evidence):
            dialogue.say(f"kernodeck fix does not run this fix. {reason}")
            return attempt
        environment, style = evidence.environment, dialogue.style
        installed, project = packages.installed(prefix), manifests.files_of(environment)
        rewrite = manifests.rewritten(environment, change.edit) if change.edit else None
        dialogue.show(render.proposal(finding.code, change, installed, project, rewrite, style))
        users, builds = processes.using(prefix), packages.own_builds(prefix)
        dialogue.show_lines(render.in_use(users, style))
        attempt = replace(attempt, in_use_by=tuple(users.names))
        named = set(map(name_of, (*change.requirements, *change.removals)))
        if not self._may_replace({n: what for n, what in builds.items() if name_of(n) in named}):
            return attempt
        steps = destination.confined(
            installer.located([*change.rehearsal, *change.steps]), evidence
        )
        if not dialogue.consents("Apply this fix?"):
            return replace(attempt, outcome="proposed")

        self._lock()
        now = manifests.rewritten(environment, change.edit) if change.edit else None
        if packages.installed(prefix) != installed or now != rewrite:
            raise Unusable("The environment changed after it was checked. Run the command again.")
        unmet = conflicts.find(prefix, installed, evidence.python)
        about = Record(run=self._run, code=finding.code, packages=installed, manifests=project)
        words = {name_of(word) for step in steps for word in step}
        about = replace(about, asked_for=tuple(sorted(filter(None, words))))
        snapshot = self._take_snapshot(about, rewrite)
        if snapshot is None or not self._install(snapshot, rewrite, steps):
            undone = self._put_back(snapshot) if snapshot else None
            outcome: Outcome = "interrupted" if self._cancel.is_set() else "failed"
            kept = undone is not None and not undone.whole
            return replace(attempt, outcome=outcome, kept=kept, undo=undone)

        # Which dependencies the installer replaces is known only now.
        left = packages.own_builds(prefix)
        gone = {n: what for n, what in builds.items() if left.get(n) != what}
        gone = {n: what for n, what in gone.items() if name_of(n) not in named}
        if gone and not (
            self._may_replace(gone) and dialogue.consents("Keep the fix all the same?")
        ):
            undone = self._put_back(snapshot)
            return replace(attempt, kept=not undone.whole, undo=undone)
        return self._prove(attempt, finding, snapshot, unmet)

    def _prove(
        self,
        attempt: Attempt,
        finding: Finding,
        snapshot: Snapshot,
        unmet: list[conflicts.Conflict],
    ) -> Attempt:
        """Check again, and offer the undo if the change did no good."""
        dialogue, before = self._dialogue, self._result.after
        dialogue.say("Checking again.")
        after = self._check()
        present = snapshot.record.packages_after
        changed = packages.differences(snapshot.record.packages, present)
        unmet_now = conflicts.find(snapshot.prefix, present, before._evidence.python)
        broken = conflicts.caused_by(changed, unmet, unmet_now)
        outcome = judge(finding, before, after, broke_others=bool(broken))
        self._show(after)
        dialogue.show(render.comparison(before, after, changed))
        dialogue.show(render.verdict(outcome, broken, dialogue.style))
        attempt = replace(attempt, outcome=outcome, packages=tuple(changed), kept=True)
        if outcome in ("not_helped", "made_worse") and dialogue.consents("Undo the change?"):
            undone = self._put_back(snapshot)
            attempt = replace(attempt, kept=not undone.whole, undo=undone)
        if attempt.kept:
            self._result.after = after
        return attempt

    def _may_replace(self, builds: Mapping[str, str]) -> bool:
        """Name the user's own builds that the fix replaces. --yes alone is no consent to that."""
        dialogue = self._dialogue
        dialogue.show_lines(render.own_builds(builds, dialogue.style))
        options = [f"--replace {name}" for name in builds if name_of(name) not in self._replaceable]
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

    def _lock(self) -> None:
        if not self._is_locked:
            try:
                self._held.enter_context(self._history.locked())
            except OSError as error:
                raise Unusable(
                    f"{self._history.folder} cannot be written: {error.strerror}."
                ) from None
            self._is_locked = True
            self._refuse_an_unfinished_fix()

    def _refuse_an_unfinished_fix(self) -> None:
        """What a killed installer left half done is no ground to build on."""
        if self._evidence.target.via or not self._history.prefix:
            return
        if any(snapshot.is_half_done for snapshot in self._history.snapshots()):
            raise Unusable(
                "Another fix of this environment is running, or a fix or an undo was cut off. If "
                f"none is running, go back first with: {fix_command(self._evidence, undo=True)}"
            )

    def _show(self, report: Report) -> None:
        self._dialogue.show(text.render(report, self._dialogue.style).rstrip("\n"))

    def _show_how_to_undo(self) -> None:
        if self._history.snapshots():
            command = fix_command(self._evidence, undo=True)
            self._dialogue.show(render.how_to_undo(command, self._history, self._dialogue.style))
