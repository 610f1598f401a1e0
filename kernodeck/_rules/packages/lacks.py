"""What an exception says that one piece of code expected of another, and did not find."""

import re
from typing import NamedTuple

from kernodeck._gpu.log_patterns import NO_MODULE
from kernodeck._packages import packages
from kernodeck._packages.packages import Owner
from kernodeck._rules.case import Case
from kernodeck._text.phrases import pattern

NO_NAME = pattern(
    (
        "cannot import name",
        r"name '?(?P<name>\w{1,80})'? from (?:partially initialized module "
        r")?'(?P<module>[\w.]{1,200})'(?: \((?P<path>[^)]{1,500})\))?",
    )
)
NO_ATTRIBUTE = pattern(
    (
        "has no attribute",
        r"module '?(?P<module>[\w.]{1,200})'? has no attribute '?(?P<name>\w{1,80})",
    ),
    ("was removed in the numpy", r"`(?P<module>np)\.(?P<name>\w{1,40})` was removed"),
)
NO_MEMBER = pattern(
    (
        "has no attribute",
        r"'(?P<owner>[\w.]{1,80})' (?:'\w+' )?(?:object )?has no attribute '(?P<name>\w{1,80})'",
    )
)
NO_KEYWORD = pattern(
    (
        "unexpected keyword argument",
        r"(?P<owner>[\w.]{1,80})\(\) got an unexpected keyword argument '(?P<name>\w{1,80})'",
    )
)
OTHER_SIGNATURE = pattern(
    ("positional argument", r"(?P<owner>[\w.]{1,80})\(\) (?:missing \d|takes (?:from )?\d)"),
    ("argument(s) but received", r"(?P<owner>[\w.:]{1,80})\(\) expected at most \d"),
    ("got multiple values for", r"(?P<owner>[\w.]{1,80})\(\) got multiple values"),
)
# Getting the wrong kind of value is a bug, and says nothing about versions.
PLAIN_VALUES = re.compile(
    r"NoneType|str|bytes|int|float|bool|list|tuple|dict|set|function|method|Tensor|Parameter"
    r"|numpy\.\w+|Namespace|\w*OrderedDict|\w*DataParallel|\w*Path"
)


class Lack(NamedTuple):
    """Something that the caller expected of another package."""

    what: str  # Its dotted name, or `Class.member`, or `function(keyword=)`.
    provider: str | None  # For a part of a module, the import name of its package.
    is_of_module: bool = True


def lack_in(case: Case) -> Lack | None:
    text = case.text
    if found := text.first(NO_NAME) or text.first(NO_ATTRIBUTE):
        groups = found.match.groupdict()
        module = "numpy" if groups["module"] == "np" else groups["module"]
        top = module.partition(".")[0]
        installed = packages.owner_of(groups.get("path") or "").kind == "package"
        known = installed or packages.is_public(top) or top in _packages_in_frames(case)
        return Lack(f"{module}.{groups['name']}", top if known else None)
    if module := text.value(NO_MODULE):
        top = module.partition(".")[0]
        return Lack(module.rstrip("."), top if packages.is_public(top) else None)
    if found := text.first(NO_MEMBER):
        owner = found.match["owner"]
        if not PLAIN_VALUES.fullmatch(owner):
            return Lack(f"{owner}.{found.match['name']}", None, False)
    if found := text.first(NO_KEYWORD) or text.first(OTHER_SIGNATURE):
        owner, keyword = found.match["owner"], found.match.groupdict().get("name")
        what = f"{owner.removesuffix('.__init__')}({f'{keyword}=' if keyword else ''})"
        return Lack(what, None, False)
    return None


def _packages_in_frames(case: Case) -> list[str]:
    return [owner.name for owner in packages.callers(case.error.frames) if owner.kind == "package"]


def caller_of(case: Case, provider: str | None) -> Owner | None:
    """The innermost frame's owner that is not the provider itself."""
    return next((o for o in packages.callers(case.error.frames) if o.name != provider), None)


def named(case: Case, owner: Owner | None) -> str:
    if owner and owner.kind == "package":
        return packages.with_version(case.evidence, owner.name)
    return owner.shown if owner else "the calling code"
