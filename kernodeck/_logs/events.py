"""Makes the events of one log: its tracebacks, and the loose lines that a rule knows."""

import re
from bisect import bisect, bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from kernodeck._engine import engine, exceptions
from kernodeck._engine.exceptions import wording_of
from kernodeck._engine.links import Judged
from kernodeck._logs import survival, whereabouts
from kernodeck._logs.facts import evidence_in
from kernodeck._logs.tracebacks import PrintedError, Traceback, tracebacks_in
from kernodeck._model.event import Event
from kernodeck._model.evidence import Evidence
from kernodeck._model.report import Finding, Quote
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES
from kernodeck._text.lines import Line
from kernodeck._text.phrases import Text

MAX_EXCEPTIONS = 16  # Different ones, from the start and from the end of the log.
CUT_LINES = 3
PASSAGE = 10  # Loose lines that are no further apart tell of one failure.
# So much work between an error and a launcher's report may be that of the other processes.
WORK_OF_OTHERS, WORK_OF_OTHERS_AFTER_AN_END = 10, 30
ENDS_FROM_OUTSIDE = ("job_cancelled", "job_time_limit")
GPU_LAYERS = ("build", "driver", "devices")
_SAYS_IT_FAILED = re.compile(r"(?i)error|fail|abort|cannot|could not|unable|conflict|not found")


class Log:
    def __init__(self, name: str, text: Text, evidence: Evidence, has_own_facts: bool) -> None:
        """`has_own_facts` says that `evidence` was read from this very text."""
        self._name, self._text, self._evidence = name, text, evidence
        self._has_own_facts = has_own_facts
        self._tracebacks = tracebacks_in(text.lines)
        in_tracebacks = {number for one in self._tracebacks for number in one.numbers}
        self._loose = [line for line in text.lines if line.number not in in_tracebacks]
        self._by_number = {line.number: line for line in text.lines}
        self.work = survival.Work(text.lines, self._loose)
        self.skipped_errors = 0

    def events(self) -> list[Judged]:
        """In the order of the log."""
        errors = [*self._exceptions(), *self._errors_at_the_end()]
        errors.sort(key=lambda one: one.number)
        known = {finding._rule for one in errors for finding in one.findings}
        passing = [
            one
            for one in self._warnings()
            if one.findings[0]._rule not in known or one.counts_by_itself
        ]
        events = [*(self._with_its_fate(one, errors) for one in errors), *passing]
        node = whereabouts.only_node(self._text.lines) if events else None
        return [self._placed(one, node) for one in sorted(events, key=lambda one: one.number)]

    def remarks(self) -> list[Finding]:
        event = self._event_of(self._text.lines, may_concern_gpu=True)
        matches = engine.remark_matches(Case(self._evidence, event=event))
        located = ((match, self._line_of(match, event)) for match in matches)
        return [one for match, line in located for one in self._quoting(match.findings, [line])]

    def _exceptions(self) -> Iterator[Judged]:
        """Many ranks, or many requests, repeat one exception. It is classified once."""
        alike: dict[str, list[Traceback]] = {}
        for traceback in self._tracebacks:
            excused = survival.was_excused(traceback, self._loose)
            is_last = not survival.lines_after(traceback.end, self._loose)
            # Some programs log the failure of a whole task as a warning, and then say no more.
            if not excused or (is_last and traceback.start.level == "warning"):
                alike.setdefault(wording_of(traceback.chain[-1].error), []).append(traceback)
        groups = list(alike.values())
        if len(groups) > MAX_EXCEPTIONS:
            half = MAX_EXCEPTIONS // 2
            groups[half:] = sorted(groups[half:], key=lambda some: some[-1].end)
            ended = [some for some in groups[half:-half] if survival.was_uncaught(some[-1])][:half]
            self.skipped_errors = len(groups) - MAX_EXCEPTIONS - len(ended)
            groups = groups[:half] + ended + groups[-half:]
        for some in groups:
            yield from self._alike(some)

    def _alike(self, tracebacks: list[Traceback]) -> Iterator[Judged]:
        """For each rank the first of them and the last, which may be the only fatal one."""
        by_rank: dict[int | None, list[Traceback]] = {}
        for traceback in tracebacks:
            by_rank.setdefault(traceback.rank, []).append(traceback)
        ends = [one for some in by_rank.values() for one in (some[:1] + some[1:][-1:])]
        explained: dict[tuple[object, ...], exceptions.Explained] = {}
        with_frames = next((one for one in tracebacks if one.chain[-1].frames), tracebacks[0])
        for traceback in ends:
            model = traceback if traceback.chain[-1].frames else with_frames
            key = tuple(raised.frames for raised in model.chain)
            if key not in explained:
                explained[key] = self._explained(model)
            at, event, findings = explained[key]
            if findings:
                raised = traceback.chain[min(at, len(traceback.chain) - 1)]
                quoted = _telling_lines(raised)
                was_final = survival.was_uncaught(traceback)
                went_on = traceback.start.level == "warning" or survival.was_of_a_skipped_part(
                    traceback, self._loose
                )
                own = replace(event, rank=traceback.rank, was_final=was_final, went_on=went_on)
                ranked = [replace(finding, rank=traceback.rank) for finding in findings]
                yield Judged(own, self._quoting(ranked, quoted), traceback.end)

    def _explained(self, traceback: Traceback) -> exceptions.Explained:
        # A paste that begins within a traceback has source lines before its first frame.
        start = traceback.start.number
        is_whole = "Traceback" in traceback.start.text
        numbers = range(start if is_whole else start - CUT_LINES, traceback.end + 1)
        lines = (self._by_number[number] for number in numbers if number in self._by_number)
        whole = Text(line for line in lines if line.speaker == traceback.start.speaker)
        texts = [Text(one.lines) for one in traceback.chain]
        around = Event(whole=whole, context=self._text)
        return exceptions.explain(self._evidence, traceback.links, texts, around)

    def _errors_at_the_end(self) -> Iterator[Judged]:
        """What the loose lines show after which the program did little or no work."""
        last_work = [line.number for line in self.work.lines[-survival.WORK_AFTER_AN_END :]]
        start = last_work[0] if len(last_work) == survival.WORK_AFTER_AN_END else 0
        cuts = sorted([*last_work, *(one.start.number for one in self._tracebacks[-4:])])
        pieces: dict[int, list[Line]] = {}
        for line in survival.without_warnings(self._loose):
            if line.number >= start and line.text.strip():
                pieces.setdefault(bisect(cuts, line.number), []).append(line)
        for lines in pieces.values():
            event = self._event_of(lines, may_concern_gpu=False)
            yield from self._passages(event, engine.best_matches(Case(self._evidence, event=event)))

    def _passages(self, event: Event, matches: list[engine.Match]) -> Iterator[Judged]:
        """Within a passage the engine's order holds: its lines are parts of one message."""
        located = [(match, line) for match in matches if (line := self._line_in_text(match, event))]
        numbers = sorted(line.number for _, line in located)
        starts = [now for last, now in pairwise(numbers) if now - last > PASSAGE]
        passages: dict[int, list[tuple[engine.Match, Line]]] = {}
        for match, line in located:
            passages.setdefault(bisect(starts, line.number), []).append((match, line))
        for passage in passages.values():
            findings = [f for match, line in passage for f in self._of_a_line(match, line)]
            was_final = any(CAUSES[finding.code].ends_the_process for finding in findings)
            last = max(line.number for _, line in passage)
            own = replace(event, text=Text(line for _, line in passage), rank=findings[0].rank)
            went_on = findings[0].severity != "error"
            role = exceptions.role_of(findings[0])
            yield Judged(
                replace(own, role=role, was_final=was_final, went_on=went_on), findings, last
            )

    def _warnings(self) -> Iterator[Judged]:
        """What all the loose lines show, with the warnings and the errors that work followed."""
        event = self._event_of(self._loose, may_concern_gpu=True)
        for match in engine.best_matches(Case(self._evidence, event=event)):
            first = match.findings[0]
            is_of_the_gpu = (
                first.layer in GPU_LAYERS or first._blame == "hardware" or "Xid " in first.summary
            )
            if not is_of_the_gpu and (
                first.confidence == "unknown" or exceptions.role_of(first) != "own"
            ):
                continue
            line = self._line_of(match, event)
            number = line.number if line else 0
            is_excused = line and survival.gets_over_it(line)
            counts = is_of_the_gpu and not is_excused and not self.work.went_on(number, None, False)
            own = replace(event, text=Text([line] if line else []), went_on=True)
            yield Judged(own, self._of_a_line(match, line), number, counts)

    def _event_of(self, lines: list[Line], may_concern_gpu: bool) -> Event:
        text = Text(line for line in lines if not survival.is_advice(line))
        return Event(
            text=text, context=self._text, has_one_cause=False, may_concern_gpu=may_concern_gpu
        )

    def _with_its_fate(self, judged: Judged, errors: list[Judged]) -> Judged:
        event = judged.event
        later = [one for one in errors if one.number > judged.number and not one.event.went_on]
        went_on = (
            event.went_on
            or self._worked_on(judged, later)
            or any(self._outlived(judged, one) for one in later)
            or self._lived_until_it_was_ended(judged, later)
            or self._is_noise_of_a_shutdown(judged)
        )
        return judged._replace(event=replace(event, went_on=went_on))

    def _is_noise_of_a_shutdown(self, judged: Judged) -> bool:
        """The parts of a server that stop last report that the others have gone."""
        event = judged.event
        is_secondary = event.error and event.role != "own" and not event.was_final
        return bool(is_secondary) and survival.was_asked_to_stop(judged.number, self._loose)

    def _lived_until_it_was_ended(self, judged: Judged, later: list[Judged]) -> bool:
        """A job that failed and then hung is ended from outside too, so that alone proves nothing."""
        if not later or later[-1].findings[0].code not in ENDS_FROM_OUTSIDE:
            return False
        wrappers = [one for one in (judged, *later) if one.event.role == "wrapper"]
        if wrappers:  # The launcher has exited. Much output after that is another run's.
            since = survival.lines_after(wrappers[-1].number, self._loose)
            return len({line.text for line in since}) >= survival.LINES_OF_A_NEW_RUN
        last = judged.event.chain[-1:]
        return not judged.is_known and any(map(survival.was_caught_by_a_library, last))

    def _worked_on(self, judged: Judged, later: list[Judged]) -> bool:
        event = judged.event
        if event.error and later and all(one.event.role != "own" for one in later):
            enough = WORK_OF_OTHERS_AFTER_AN_END if event.was_final else WORK_OF_OTHERS
            return self.work.after(judged.number, before=later[0].number) >= enough
        if self.work.went_on(judged.number, event.rank, event.was_final):
            return True
        # A program that prints on may well have done without a package that it only mentions.
        is_a_mention = not any(
            _SAYS_IT_FAILED.search(line.prefix + line.text) for line in event.text.lines
        )
        if (
            event.error
            or event.was_final
            or not is_a_mention
            or judged.findings[0].layer != "extensions"
        ):
            return False
        return len(survival.lines_after(judged.number, self._loose)) > 2

    def _outlived(self, judged: Judged, later: Judged) -> bool:
        """Whether a later error shows that the process was still alive after this one."""
        event, other = judged.event, later.event
        is_another_rank = None not in (event.rank, other.rank) and event.rank != other.rank
        if event.was_final or is_another_rank or other.role == "wrapper":
            return False
        if event.error and other.error and wording_of(other.error) == wording_of(event.error):
            return False  # It was logged, and then raised again.
        is_a_new_end = other.role == "own" or CAUSES[later.findings[0].code].ends_the_process
        if not (event.error and event.error.frames):
            is_apart = is_a_new_end and later.number - judged.number > PASSAGE
            if is_apart or self.work.after(judged.number, before=later.number):
                return True
        if event.error is None:
            return other.error is not None and is_a_new_end
        following = survival.lines_after(judged.number, self._loose)
        said_more = sum(line.level == "info" for line in following if line.number < later.number)
        raised_again = other.error and other.was_final and event.rank == other.rank
        return other.role == "own" and bool(said_more >= survival.INFO_LINES or raised_again)

    def _line_of(self, match: engine.Match, event: Event) -> Line | None:
        """The line that a rule needs: in the event's text, elsewhere in the log, or as a fact."""
        lines = self._text.lines

        def cut(count: int) -> Case:
            start = self._text.up_to(lines[count - 1].number if count else 0)
            text = event.text.up_to(lines[count - 1].number if count else 0)
            evidence = evidence_in(start) if self._has_own_facts else self._evidence
            return Case(evidence, event=replace(event, text=text, context=start))

        if line := self._line_in_text(match, replace(event, may_concern_gpu=False)):
            return line
        needed = bisect_left(
            range(len(lines) + 1), True, key=lambda count: _says(match, cut(count))
        )
        return lines[needed - 1] if 0 < needed <= len(lines) else None

    def _line_in_text(self, match: engine.Match, event: Event) -> Line | None:
        """The first line with which the event's text is enough for the rule."""
        lines = event.text.lines

        def cut(count: int) -> Case:
            text = event.text.up_to(lines[count - 1].number if count else 0)
            return Case(self._evidence, event=replace(event, text=text))

        if _says(match, cut(0)):
            return None
        needed = bisect_left(
            range(len(lines) + 1), True, key=lambda count: _says(match, cut(count))
        )
        return lines[needed - 1] if needed <= len(lines) else None

    def _of_a_line(self, match: engine.Match, line: Line | None) -> list[Finding]:
        rank = line and line.rank
        found = [replace(finding, rank=rank) for finding in match.findings]
        if found[0].layer not in GPU_LAYERS:  # Those are reasoned from the versions that it states.
            found = list(map(exceptions.from_words_alone, found))
        return self._quoting(found, [line])

    def _quoting(
        self, findings: list[Finding], lines: list[Line] | list[Line | None]
    ) -> list[Finding]:
        shown = tuple((line.in_file, line.text.rstrip()) for line in lines if line)
        if not shown:
            return findings
        quote = Quote(self._name, shown)
        return [replace(finding, line=shown[-1][0], _quote=quote) for finding in findings]

    def _placed(self, judged: Judged, node: str | None) -> Judged:
        event, line = judged.event, self._by_number.get(judged.number)
        placed = replace(
            event,
            text=Text(event.text.lines),
            whole=None,
            context=None,
            quote=judged.findings[0]._quote,
            time=whereabouts.time_at(self._text.lines, judged.number),
            node=(line and whereabouts.node_in(line)) or node,
        )
        return judged._replace(event=placed)


def _says(match: engine.Match, case: Case) -> bool:
    return any(finding.code == match.findings[0].code for finding in match.rule.judge(case))


def _telling_lines(raised: PrintedError) -> list[Line]:
    """The user's innermost frame, or else anyone's, with its source, and then the message."""
    frames = list(zip(raised.frames, raised.frame_lines, strict=True))
    own = (lines for frame, lines in frames if packages.owner_of(frame.file).kind == "user")
    message = next((line for line in raised.lines if line.text.strip()), None)
    return [*next(own, frames[0][1] if frames else []), *([message] if message else [])]
