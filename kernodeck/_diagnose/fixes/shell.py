"""Commands, spelled for the user's shell. Each has a local and a shareable form."""

import re
import shlex
from typing import NamedTuple

from kernodeck._model.evidence import Evidence, Shell
from kernodeck._model.text import private


class Secret(NamedTuple):
    """A word of a command that a shareable report replaces."""

    value: str
    stand_in: str


Word = str | Secret


def quote(word: str, shell: Shell) -> str:
    if shell == "powershell":
        plain = re.fullmatch(r"[\w:\\/.+=-]+", word, re.ASCII)
        return word if plain else "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
    if shell == "cmd":
        plain = re.fullmatch(r"[\w:\\/.+=-]+", word, re.ASCII)
        # Quotes do not stop %NAME%, and a caret works only outside them.
        return word if plain else '"' + word.replace('"', '""').replace("%", '"^%"') + '"'
    if shell == "fish" and "\\" in word:
        return "'" + re.sub(r"(['\\])", r"\\\1", word) + "'"
    return shlex.quote(word).replace("!", "\\!") if shell == "csh" else shlex.quote(word)


class Commands:
    def __init__(self, evidence: Evidence) -> None:
        self._shell, self._target = evidence.shell, evidence.target
        self.python = Secret(evidence.python.executable or evidence.target.python, "python")

    def run(self, *words: Word) -> str:
        """A command for where the target runs: behind its wrapper, if it has one."""
        via = self._target.via
        values = [word.value if isinstance(word, Secret) else word for word in words]
        if self._target.reparsed:
            values = [shlex.join(values)]
        return self._both([*via, *values], words)

    def here(self, *words: Word) -> str:
        """A command for the user's own shell."""
        return self._both([w.value if isinstance(w, Secret) else w for w in words], words)

    def chain(self, *commands: str) -> str:
        # Windows PowerShell has no &&.
        return ("; " if self._shell == "powershell" else " && ").join(commands)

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
                "powershell": f"$env:{name} = " + (quoted if quoted[0] == "'" else f"'{quoted}'"),
                "cmd": f'set "{name}={value}"',
            }[self._shell]

        if self._target.via:
            return None
        if isinstance(word, str):
            return spelled(word, quote(word, self._shell))
        own = spelled(word.value, quote(word.value, self._shell))
        return private(own, spelled(word.stand_in, word.stand_in))

    def _both(self, values: list[str], words: tuple[Word, ...]) -> str:
        own = " ".join(quote(value, self._shell) for value in values)
        if self._shell == "powershell" and own.startswith("'"):
            own = "& " + own
        shared = (w.stand_in if isinstance(w, Secret) else quote(w, self._shell) for w in words)
        return private(own, " ".join(shared))
