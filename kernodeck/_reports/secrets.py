"""Finds the values that look like secrets, and keeps them out of what `--details` writes down."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from kernodeck._model.job import Job
from kernodeck._model.plan import Plan, Target
from kernodeck._model.report import Finding, Report, Wording
from kernodeck._model.run import Word
from kernodeck._rules.cause import CAUSES
from kernodeck._supervise.launch import inherited, without_inherited
from probe_worker.stages.interpreter import VARIABLES

AnyReport = TypeVar("AnyReport", bound=Report)
MASK = "***"
MIN_LENGTH = 4  # Masking a shorter value all through a log would only garble it.
MIN_LENGTH_OF_ANY_NAME = 12
_NAME = re.compile(
    r"(?i)((^|[-_.])((?<![eb]os.)(?<!pad.|unk.|sep.|cls.)token|secret|pass|pwd|credentials?|auth"
    r"|authorization|sig|signature|(api|access|secret|private|wandb)?key)|pass(word|wd|phrase))"
    r"[-_]?\d*$"
)
_PAIR = re.compile(r"""\b(?=([\w.-]{1,60})["']?[=:] ?["']?(?:Bearer )?([^\s&,;"']+))""")
_SHAPE = re.compile(
    r"\b(?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{12,}"
    r"|(?<=://)[^/\s@]+(?=@)"
)
_MEASURED = Mapping[Word, Any]  # What an optional check saw: names of states, and errors too.
_SWITCHES = ("true", "false", "none", "auto")


def in_arguments(argv: Sequence[str]) -> list[str]:
    found: list[str] = []
    for before, word in zip(["", *argv], argv, strict=False):
        name, _, value = word.partition("=")
        if before.startswith("-") and _NAME.search(before) and not word.startswith("--"):
            found.append(word)
        if _NAME.search(name):
            found.append(value)
        found += (value for name, value in _PAIR.findall(word) if _NAME.search(name))
        found += _SHAPE.findall(word)
    return list(filter(None, found))


def in_variables(variables: Mapping[str, str | None]) -> list[str]:
    """A variable such as PWD or GOOGLE_APPLICATION_CREDENTIALS only says where something is."""
    pairs = [f"{name}={value}" for name, value in variables.items() if value]
    found = (secret for pair in pairs for secret in in_arguments([pair]))
    return [one for one in found if one.lower() not in _SWITCHES and not _is_a_path(one)]


def _is_a_path(value: str) -> bool:
    """A key in base64 can begin with a slash too, but not with a folder of this machine."""
    return os.path.isabs(value) and os.path.isdir(os.sep.join(value.split(os.sep)[:2]))


def given_to(target: Target) -> list[str]:
    """Those that it inherits or is given. A long value that --env passes by name counts as one."""
    by_name = [
        value
        for name, value in inherited(target).items()
        if name not in VARIABLES and len(value) >= MIN_LENGTH_OF_ANY_NAME and not _is_a_path(value)
    ]
    variables = [*in_variables(os.environ), *in_variables(target.env)]
    return [*by_name, *variables, *in_arguments(target.via)]


def masked_text(text: str, secrets: Iterable[str]) -> str:
    return _Masker(secrets).text(text)


def masked(report: AnyReport, further: Iterable[str] = ()) -> AnyReport:
    """The same report, with no secret in its private parts. Its shareable part has none."""
    e = report._evidence
    # Behind a wrapper, the target has variables of its own.
    masker = _Masker([*further, *given_to(e.target), *in_variables(e.python.variables)])
    private = {
        field.name: masker.value(getattr(report, field.name), field.type)
        for field in dataclasses.fields(report)
        if field.name.startswith("_") and field.name != "_setup"  # `run` has masked that.
    }
    return replace(report, **private, findings=tuple(map(masker.finding, report.findings)))


def without_secrets(job: Job) -> Job:
    """For a job that kernodeck did not start, and whose secrets are likely to be its user's."""
    masked_job: Job = _Masker(in_variables(os.environ)).value(job, Job)
    return masked_job


class _Masker:
    """It goes by the model's types, in which only a plain `str` can hold the user's text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= MIN_LENGTH}
        self._secrets = sorted(long_enough, key=lambda secret: (-len(secret), secret))

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def value(self, value: Any, kind: Any) -> Any:
        if isinstance(value, str) and kind == _MEASURED:
            return self._sentence(value, _words_of_the_causes())
        if isinstance(value, str):
            return self.text(value) if _holds_free_text(kind) else value
        if isinstance(value, tuple | list):
            make = getattr(value, "_make", type(value))  # A named tuple has its own.
            return make(self.value(item, kind) for item in value)
        if isinstance(value, dict):
            return {key: self.value(item, kind) for key, item in value.items()}
        if isinstance(value, Target):
            env = self.value(dict(without_inherited(value).env), str)
            return replace(value, env=env, via=self.value(value.via, str))
        if isinstance(value, Plan) or not dataclasses.is_dataclass(value):
            return value
        fields = dataclasses.fields(value)
        changes = {f.name: self.value(getattr(value, f.name), f.type) for f in fields}
        return replace(value, **changes)  # type: ignore[type-var]

    def finding(self, finding: Finding) -> Finding:
        if finding._local is None or not self._secrets:
            return finding
        shared = f"{finding.summary} {finding.next_step} {finding.fix} {finding.alternative}"
        own = _words_of_the_causes() | _words(shared)
        texts = {k: v and self._sentence(v, own) for k, v in vars(finding._local).items()}
        return replace(finding, _local=Wording(**texts))

    def _sentence(self, text: str, own: set[str]) -> str:
        """It mixes our words with the user's. One of ours stays, even if it was given as a key."""

        def hidden(words: re.Match[str]) -> str:
            return words[0] if words[0].lower() in own else self.text(words[0])

        for secret in self._secrets:
            if secret in text:
                text = re.sub(rf"\w*{re.escape(secret)}\w*", hidden, text)
        return text


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


@functools.cache
def _words_of_the_causes() -> set[str]:
    return _words(" ".join(f"{one.name} {one.meaning} {one.remedy}" for one in CAUSES.values()))


@functools.cache
def _holds_free_text(kind: Any) -> bool:
    if get_origin(kind) in (Annotated, Literal):
        return False
    return kind is str or any(map(_holds_free_text, get_args(kind)))


def masked_command(argv: Sequence[str], further: Sequence[str] = ()) -> list[str]:
    """A secret that is too short to be masked everywhere is masked as an option's value."""
    own = in_arguments(argv)
    short = [secret for secret in own if len(secret) < MIN_LENGTH]
    words = (
        re.sub(r"[^=]*$", MASK, w, count=1) if w.rpartition("=")[2] in short else w for w in argv
    )
    return [masked_text(word, [*own, *further]) for word in words]
