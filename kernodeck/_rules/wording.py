"""Phrases that several findings share."""

import re

from kernodeck._model.run import Error
from kernodeck._model.text import private
from kernodeck._rules.case import Case


def raised(case: Case) -> str:
    """The error's number may be shared. Its text may hold anything, and so may its type."""
    number = f" (error {case.cuda_errors[0]})" if case.cuda_errors else ""
    said = first_line(case.error)
    return number + (private(f": {said}", "") if said else "")


def first_line(error: Error) -> str:
    """The type, and the first line of the message that is not empty."""
    return re.sub(r":\s+", ": ", error.message, count=1).partition("\n")[0][:300].rstrip(".: ")


def sentence(text: str) -> str:
    """With a capital letter, unless it begins with the name of a package."""
    if text.startswith("\x01"):  # A private span, whose stand-in begins the shareable sentence.
        text = re.sub(r"(?<=\x02)\w", lambda letter: letter[0].upper(), text, count=1)
    return re.sub(r"^\x01?(?:the|an?) ", lambda article: article[0].title(), text)


def in_that_python(case: Case) -> str:
    """Where the plain `pip` would install into another Python than the one that failed."""
    if "python_embeded" in (case.evidence.python.executable or ""):
        return r" Use the portable folder's own Python, python_embeded\python.exe."
    return ""
