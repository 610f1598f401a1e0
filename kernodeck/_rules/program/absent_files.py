"""A file, a folder or another program is not where the program looks for it, or is closed to it."""

import re

from kernodeck._model.run import Error
from kernodeck._model.text import private
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings, Tier
from kernodeck._rules.packages.shared_libraries import SYSTEM_LIBRARY_MISSING
from kernodeck._rules.program.unknown_error import NOT_THERE, PROGRAM_FAILED
from kernodeck._rules.wording import sentence

_PATH = re.compile(r"\[(?:Errno|WinError) \d+\][^:\n]*: ?'([^'\n]+)'(?! ->)")
# What is absent there was never the user's to provide, so it only shows that something else failed.
_NOT_THE_USERS = re.compile(
    r"(?i)-packages|cache|\.triton|torch_extensions|torchinductor|[\\/](?:tmp|temp)"
    r"|^/(?:proc|sys|dev|usr|etc)/|\.(?:so|dll|pyd|lock)\b|cuda|rocm"
)


def _starts_a_program(error: Error) -> bool:
    return any(frame.function == "_execute_child" for frame in error.frames[:1])


@PROGRAM_FAILED.rule(only_in_programs=True, tier=Tier.HINTED)
def no_such_path(case: Case) -> Findings:
    error, found = case.error, _PATH.search(case.error.message)
    if error.type not in NOT_THERE or not found or _starts_a_program(error):
        return
    if _NOT_THE_USERS.search(found[1]):
        return
    path = private(found[1], "a path")
    if error.type == "FileNotFoundError":
        summary = f"The program uses {path}, which does not exist."
        step = (
            "Correct the path, or put the file there. To write a file, create its folder first. "
            "A relative path counts from the current folder."
        )
    else:
        wanted = "file" if error.type == "IsADirectoryError" else "folder"
        summary = f"The program needs a {wanted}, and was given {path}, which is none."
        step = f"Give it the path of a {wanted}."
    yield PROGRAM_FAILED.finding(summary, step, confidence="likely", action="change_setting")


@SYSTEM_LIBRARY_MISSING.rule(only_in_programs=True, tier=Tier.HINTED)
def no_such_program(case: Case) -> Findings:
    error = case.error
    if error.type != "FileNotFoundError" or not _starts_a_program(error):
        return
    caller = next(iter(packages.callers(error.frames)), packages.Owner("user"))
    found = _PATH.search(error.message)  # Windows does not say which program.
    name = private(found[1], "another program") if found else "another program"
    yield SYSTEM_LIBRARY_MISSING.finding(
        sentence(f"{caller.shown} runs {name}, which is not installed or not on PATH."),
        "Install that program, and put its folder on PATH. The traceback's last line before "
        "subprocess.py shows the command.",
        confidence="likely",
    )
