"""Takes off what terminals, collectors of logs and forums put around a line of a program's output."""

import html
import re

import orjson

_ESCAPES = re.compile(
    r"(?:\x1b|\\u001[bB]|\\x1b|\^\[|\u241b|#033)\[[\d;?]{0,30}[A-Za-z]"
    r"|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)"
    r"|\[\d{1,2}(?:;\d{1,3}){0,6}m"  # A paste often loses the escape character itself.
)
_BOXES = re.compile("[\u2500-\u257f\u25b6\ufeff\u200b]")
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\u2771", "''\"\" >")
_ENTITY = re.compile(r"&(?:quot|apos|lt|gt|amp|nbsp|#\d{2,3}|#x[\da-fA-F]{2});")
# Where Docker, journald, CloudWatch, Google Cloud and JSON loggers keep the text.
_TEXT_KEYS = ("log", "MESSAGE", "message", "msg", "textPayload", "exc_info", "exception")
_MEMBER = re.compile(r'\s{0,40}("\w{1,20}": ?".*"),?\s*')
_WITH_JSON_ESCAPES = re.compile(r'[ \t]{0,20}[{"].*\\[n"]')
_JSON_ESCAPE = re.compile(r'\\(["\\/nrt])')
_CSV_ROW = re.compile(r'(?:\d{13}|\d{4}-\d\d-\d\d[T ][\d:.+Z]{8,20}),"(.*)"')
_CLOUDWATCH_EVENT = re.compile(r"EVENTS\t\d{13}\t(.*)\t\d{13}")
# PowerShell takes the first line on stderr for an error of its own, and describes it.
_POWERSHELLS_OWN = re.compile(
    r"At \S{1,300}:\d+ char:\d+|\+ ~+\s*$|\+ .{1,300} 2>&1|\s+\+ (?:CategoryInfo|FullyQualifiedErrorId)\s+:"
)


def cleaned(line: str) -> list[str]:
    """The lines that the program printed, of which one line of a file can hold many."""
    if _POWERSHELLS_OWN.match(line):
        return []
    text = _ESCAPES.sub("", _unwrapped(line.rstrip("\r")))
    if "&" in text:
        text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    if not text.isascii():
        text = _BOXES.sub(" ", text.translate(_PLAIN))
    return re.split(r"\r?\n|\r|#012", text)  # rsyslog writes a newline as #012.


def _unwrapped(line: str) -> str:
    if row := _CSV_ROW.fullmatch(line):
        return row[1].replace('""', '"')
    if event := _CLOUDWATCH_EVENT.fullmatch(line):
        return event[1]
    member = _MEMBER.fullmatch(line)
    if (member or line.startswith("{")) and (
        text := _in_json(f"{{{member[1]}}}" if member else line)
    ):
        return text.removesuffix("\n")
    if _WITH_JSON_ESCAPES.match(line):
        return _JSON_ESCAPE.sub(_unescaped, line)
    return line


def _in_json(line: str) -> str | None:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    return "\n".join(record[key] for key in _TEXT_KEYS if isinstance(record.get(key), str))


def _unescaped(found: re.Match[str]) -> str:
    return {"n": "\n", "r": "", "t": " "}.get(found[1], found[1])
