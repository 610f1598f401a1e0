"""Commands, spelled for the user's shell. Each has a local and a shareable form."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from kernodeck._model.evidence import Evidence, Shell
from kernodeck._model.text import printable, private


class Secret(NamedTuple):
    """A word of a command that a shareable report replaces."""

    value: str
    stand_in: str


Word = str | Secret


def real_path(text: str) -> str:
    """A worker writes a byte that is not UTF-8 as `\\udce9`. This is the name that files have."""
    if re.match(r"[A-Za-z]:\\|\\\\", text):
        return text  # On Windows that is a folder's separator, and names are not bytes.
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), text)


def arguments(words: Iterable[Word]) -> tuple[str, ...]:
    """The words as a program is to receive them."""
    return tuple(real_path(word.value) if isinstance(word, Secret) else word for word in words)


def quote(word: str, shell: Shell) -> str:
    if printable(word) != word and shell != "cmd":
        return _escaped(word, shell)
    if shell in ("powershell", "cmd") and re.fullmatch(r"[\w:\\/.+=-]+", word, re.ASCII):
        return word
    if shell == "powershell":
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
    if shell == "cmd":  # Quotes do not stop %NAME%, and a caret works only outside them.
        return '"' + word.replace('"', '""').replace("%", '"^%"') + '"'
    if shell == "fish" and "\\" in word:
        return "'" + re.sub(r"(['\\])", r"\\\1", word) + "'"
    return shlex.quote(word).replace("!", "\\!") if shell == "csh" else shlex.quote(word)


def _escaped(word: str, shell: Shell) -> str:
    """A word that a terminal cannot show, in a form from which the shell makes it again."""
    if shell == "powershell":
        return '"' + re.sub(r"[^\w:\\/. -]", lambda c: f"$([char]{ord(c[0])})", word) + '"'
    data = word.encode("utf-8", "surrogateescape")
    escape = rb"\X%02x" if shell == "fish" else rb"\%03o"
    text = re.sub(rb"[^\w/.]", lambda byte: escape % byte[0][0], data).decode()
    return {"fish": text, "csh": f"\"`printf '{text}'`\""}.get(shell, f"\"$(printf '{text}')\"")


def _shell_of(evidence: Evidence) -> Shell:
    """A log may come from another system, and then its commands are for a shell there."""
    system, on_windows = evidence.python.system, evidence.shell in ("cmd", "powershell")
    if evidence.run is None and system and (system == "Windows") != on_windows:
        return "sh" if on_windows else "powershell"
    return evidence.shell


class Commands:
    def __init__(self, evidence: Evidence) -> None:
        self._shell, self._target = _shell_of(evidence), evidence.target
        self.python = Secret(evidence.python.executable or evidence.target.python, "python")

    def run(self, *words: Word) -> str:
        """A command for where the target runs: behind its wrapper, if it has one."""
        via = self._target.via
        values = list(arguments(words))
        if self._target.reparsed:
            values = [shlex.join(values)]
        return self._both([*via, *values], words)

    def here(self, *words: Word) -> str:
        """A command for the user's own shell."""
        return self._both(list(arguments(words)), words)

    def chain(self, *commands: str) -> str:
        """Each runs only if the one before it succeeded."""
        if self._shell != "powershell" or len(commands) == 1:
            return " && ".join(commands)
        return f"{commands[0]}; if ($?) {{ {self.chain(*commands[1:])} }}"  # Version 5 has no &&.

    def unset(self, name: str) -> str | None:
        """None behind a wrapper, where the variable is set on the far side."""
        forms = {
            "sh": f"unset {name}",
            "fish": f"set -e {name}",
            "csh": f"unsetenv {name}",
            "powershell": f"Remove-Item Env:{name}",
            "cmd": f'set "{name}="',
        }
        return None if self._target.via else forms[self._shell]

    def export(self, name: str, word: Word) -> str | None:
        def spelled(value: str, quoted: str) -> str:
            return {
                "sh": f"export {name}={quoted}",
                "fish": f"set -gx {name} {quoted}",
                "csh": f"setenv {name} {quoted}",
                "powershell": f"$env:{name} = " + (quoted if quoted[0] in "'\"" else f"'{quoted}'"),
                "cmd": f'set "{name}={value}"',
            }[self._shell]

        if self._target.via:
            return None
        if isinstance(word, str):
            return spelled(word, quote(word, self._shell))
        own = spelled(word.value, quote(real_path(word.value), self._shell))
        return private(own, spelled(word.stand_in, word.stand_in))

    def _both(self, values: list[str], words: tuple[Word, ...]) -> str:
        own = " ".join(quote(value, self._shell) for value in values)
        if self._shell == "powershell" and own.startswith(("'", '"')):
            own = "& " + own
        shared = (w.stand_in if isinstance(w, Secret) else quote(w, self._shell) for w in words)
        return private(own, " ".join(shared))
