"""`kernodeck fix --undo`: back to before the last `kernodeck fix`."""

import os
from collections.abc import Callable, Mapping

from kernodeck._commands.fix import render, render_undo
from kernodeck._commands.fix.dialogue import Dialogue
from kernodeck._discovery.places import prefix_of
from kernodeck._fix import later, packages, processes
from kernodeck._fix.history import History
from kernodeck._fix.outcome import Attempt, Outcome, Result, Undone
from kernodeck._fix.packages import Package
from kernodeck._fix.restore import Restorer
from kernodeck._fix.snapshot import Record, Snapshot, Unusable
from kernodeck._model.facts import Python
from kernodeck._model.report import Report
from kernodeck._model.text import listed
from kernodeck._packages.shell import real_path


def undo(first: Report, check: Callable[[], Report], dialogue: Dialogue) -> Result:
    result = Result(first, first)
    try:
        result.outcome = _undo_last_run(result, dialogue)
    except (Unusable, OSError) as error:
        dialogue.say(f"The undo cannot go on. {error}")
        result.outcome = "refused"
    if result.outcome in ("undone", "failed") and not dialogue.cancel.is_set():
        dialogue.say("Checking again.")
        result.after = check()
        dialogue.show_report(result.after)
    elif dialogue.cancel.is_set() and result.outcome != "undone":
        result.outcome = "interrupted"
    return result


def _undo_last_run(result: Result, dialogue: Dialogue) -> Outcome:
    history, python = History(_prefix(result.before)), result.before._evidence.python
    snapshots = _last_run(history)
    now = packages.installed(history.prefix)
    then: Mapping[str, Package] = now
    needed: dict[str, str] = {}
    for snapshot in snapshots:
        undoing = _plan(snapshot, snapshot.as_known(), then, python, snapshot is snapshots[0])
        then, needed = undoing.packages, {**needed, **undoing.needed}
    manifests = list(dict.fromkeys(m.path for one in snapshots for m in one.edited_manifests()))
    changed = packages.differences(now, then)
    dialogue.show(render_undo.proposal(changed, needed, manifests, dialogue.style))
    dialogue.show_lines(render.in_use(processes.using(history.prefix), dialogue.style))
    if not dialogue.consents("Undo the last fix?"):
        return "proposed"
    with history.locked():
        if [one.record for one in _last_run(history)] != [one.record for one in snapshots]:
            raise Unusable("Another fix has run in the meantime. Run the command again.")
        for snapshot in snapshots:
            undone = put_back(snapshot, snapshot.as_known(), python, dialogue)
            code = snapshot.record.code
            result.attempts.append(Attempt(code, None, "undone", not undone.whole, undo=undone))
            if not undone.whole:
                return "failed"
    return "undone"


def _plan(
    snapshot: Snapshot, record: Record, now: Mapping[str, Package], python: Python, is_next: bool
) -> later.Undoing:
    """The manifests can be judged only for the snapshot that `is_next` to be undone."""
    manifests = snapshot.edited_manifests()
    if manifests and snapshot.was_moved:
        raise Unusable(
            f"The fix was made in {record.place}, and this is a copy or was moved. Going back "
            f"would edit the project there. The earlier manifests are in {snapshot.folder}."
        )
    edited = [manifest.path for manifest in manifests if manifest.now != manifest.after]
    if edited and is_next and record.finished:
        raise Unusable(
            f"Going back would destroy later changes to {listed(edited)}. "
            f"The earlier manifests are in {snapshot.folder}."
        )
    return later.plan(snapshot.prefix, record, now, python)


def put_back(snapshot: Snapshot, record: Record, python: Python, dialogue: Dialogue) -> Undone:
    """Undo what `record` says was changed. If a file is in use, the snapshot stays for a retry."""
    try:
        undoing = _plan(snapshot, record, packages.installed(snapshot.prefix), python, True)
        restoration = Restorer(snapshot, record, [*undoing.later, *undoing.needed]).run()
    except Unusable as error:
        dialogue.say(f"The undo cannot go on. {error}")
        return Undone(whole=False)
    except OSError as error:
        dialogue.say(
            f"Not every file could be put back: {error}. "
            "Close the programs that use this environment, then run the command again with --undo."
        )
        return Undone(whole=False)
    dialogue.show(render_undo.result(record.code, snapshot.prefix, restoration, dialogue.style))
    snapshot.discard()
    moved = tuple(os.path.join(restoration.folder, path) for path in restoration.moved_aside)
    return Undone(not restoration.lost, not restoration.differing, moved, restoration.differing)


def _prefix(report: Report) -> str:
    evidence = report._evidence
    if evidence.target.via:
        raise Unusable("kernodeck fix changes only environments on this machine, without --via.")
    if evidence.target.refusal:  # Its undo folder would have come with the download too.
        raise Unusable("This environment was not run. If you trust it, name it with --python.")
    if evidence.python.prefix:
        return real_path(evidence.python.prefix)
    # A fix that was cut off can leave an interpreter that does not start.
    python = os.path.abspath(evidence.target.python)
    return python if os.path.isdir(python) else prefix_of(python)


def _last_run(history: History) -> list[Snapshot]:
    snapshots = history.snapshots()
    if not snapshots:
        raise Unusable("No fix is recorded for this environment.")
    return [snapshot for snapshot in snapshots if snapshot.record.run == snapshots[0].record.run]
