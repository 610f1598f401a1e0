"""What the search says: what it would try, each trial, and how to make its result last."""

import json
import os
from collections.abc import Mapping, Sequence

from kernodeck._fix.packages import Difference
from kernodeck._fix.search import lasting_runs, trial_streams
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.goals import Goal
from kernodeck._fix.search.ideas import Idea
from kernodeck._fix.search.project import Project, in_place_of
from kernodeck._fix.search.strategy import Proof
from kernodeck._fix.search.trials import MOST_MINUTES, MOST_RUNS, MOST_TRIALS, Trial
from kernodeck._formats.text import Style
from kernodeck._model.text import listed, local, printable

MOST_SHOWN, LONGEST_ERROR = 4, 300
WITHOUT_ITS_INPUT = (
    "Input from a pipe cannot be given again, so no trial shows what your command does with it. "
    "Input from a file (`< FILE`) can."
)
RESULTS = {  # Each with its mark.
    "works": ("ok", "It works."),
    "same": ("failed", "The same failure."),
    "earlier": ("failed", "It fails earlier:"),
    "elsewhere": ("failed", "It fails in another way:"),
    "later": ("skipped", "It gets further:"),
    "breaks": ("failed", "It works, but breaks another import:"),
    "unproved": ("failed", "It may hang:"),
    "impossible": ("skipped", "Not possible:"),
}


def edit(failure: Failure, style: Style) -> str:
    words = f"{failure.edit} That edit needs no change of packages. kernodeck does not make it."
    return f"\n{style.paint('First, consider an edit', bold=True)}\n{style.wrap(printable(words))}"


def plan(ideas: Sequence[Idea], goal: Goal, failure: Failure, style: Style) -> str:
    lines = ["", style.paint("To try, in a throwaway copy of the environment", bold=True)]
    for idea in ideas:
        lines.append(f"  - {style.wrap(printable(idea.label), 4)}")
        if idea.step:
            lines.append(f"    {printable(local(idea.step.command))}")
    terms = f"It downloads packages, and ends after {MOST_TRIALS} trials or {MOST_MINUTES} minutes."
    is_a_guess = not (failure.is_of_an_interface or failure.asks_for_a_release)
    if is_a_guess and failure.finding and failure.finding.code == "program_failed":
        terms = f"The error passed through these packages, but may well be your own. {terms}"
    if goal.argv:
        when = "Trials replay the failing import, and run your command if that passes"
        when = when if failure.replay else "Each trial runs your command"
        terms += (
            f" {when}: at most {MOST_RUNS} times in all, in this folder, where it may write its "
            f"files. A run that lasts {goal.run_for_s:g} s gets SIGTERM, and counts as working if "
            "it was seen to get past the failure."
        )
        terms += f" {WITHOUT_ITS_INPUT}" if trial_streams.is_input_lost() else ""
    return "\n".join([*lines, style.wrap(terms)])


def staying(reasons: Mapping[str, str], style: Style) -> list[str]:
    return [style.wrap(printable(f"{name} stays: {why}.")) for name, why in reasons.items()]


def begun(number: int, label: str, packages: Sequence[Difference], style: Style) -> str:
    shown = [f"{one.name} {one.after}" for one in packages[:MOST_SHOWN]]
    shown += [f"{len(packages) - MOST_SHOWN} more"] if len(packages) > MOST_SHOWN else []
    words = f"{label}: {listed(shown)}" if shown else label
    return f"{number:>4}. {style.wrap(printable(words), 6)}"


def ended(trial: Trial, style: Style) -> str:
    mark, words = RESULTS[trial.result]
    error = trial.error or ""
    error = error if len(error) <= LONGEST_ERROR else f"{error[:LONGEST_ERROR]}..."
    line = f"      {style.mark(mark)} {style.wrap(printable(f'{words} {error}'.strip()), 8)}"
    if trial.result == "impossible":
        return f"    - {style.wrap(printable(trial.label), 6)}\n{line}"
    return line


def nothing_found(trials: Sequence[Trial], reached_its_bound: bool) -> str:
    count = sum(trial.result != "impossible" for trial in trials)
    found = "The search reached its bound" if reached_its_bound else "No candidate is left"
    may_be_slow = any(trial.result == "unproved" for trial in trials)
    return (
        f"{found} after {count} {'trial' if count == 1 else 'trials'}, and none has mended it. "
        "The list above says what each gave. Nothing was changed."
    ) + (" If your command is only slow, give it more time with --run-for." if may_be_slow else "")


def proved(proof: Proof, goal: Goal, style: Style) -> str:
    if proof.left:
        seen = f"the failure was gone. This was left: {proof.left.headline[:LONGEST_ERROR]}"
    elif note := lasting_runs.seen_of(proof.report):
        seen = f"no error came. {note}"
    else:
        seen = "your command exited with status 0." if goal.argv else "the check passed."
    seen += f" {WITHOUT_ITS_INPUT}" if goal.argv and trial_streams.is_input_lost() else ""
    return style.wrap(printable(f"With this change in the copy, {seen}"))


def lasting(pins: Sequence[str], project: Project, style: Style) -> str:
    by_file: dict[str, list[tuple[str, str]]] = {}  # Each new line, with a comment.
    for pin in pins:
        replaced = project.lines_to_replace(pin)
        for file, old in replaced:
            by_file.setdefault(file, []).append((in_place_of(old, pin), f"  # In place of {old}"))
        if not replaced:
            file = project.path or "your requirements.txt or pyproject.toml"
            by_file.setdefault(file, []).append((pin, ""))
    lines = []
    for file, entries in by_file.items():
        is_a_manifest = os.path.basename(file) == "pyproject.toml"
        where = f"the dependencies of {file}" if is_a_manifest else file
        if project.has_hashes:
            where = f"the file that {file} is compiled from, and compile that again for its hashes"
        lines += ["", style.wrap(printable(f"So that the fix lasts, put this into {where}:"))]
        for line, comment in entries:
            lines.append(f"  {printable(f'{json.dumps(line)},' if is_a_manifest else line)}")
            lines[-1] += printable(comment)
    return "\n".join(lines)
