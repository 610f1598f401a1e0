"""An exception as data."""

from __future__ import annotations

from probe_worker.session import or_none

MAX_CHAIN, MAX_FRAMES = 5, 40


def describe(error: BaseException) -> dict[str, object]:
    """The exception with the messages of its causes. torch often wraps the telling one."""
    chain = _with_its_causes(error)
    codes = (_code(link) for link in chain)
    return {
        **_alone(error),
        "message": "\n".join(map(_message, chain)),
        "code": next((code for code in codes if code is not None), None),
    }


def describe_chain(error: BaseException) -> list[dict[str, object]]:
    """Each exception of the chain with its own frames, the earliest first."""
    return [
        {"error": _alone(link), "came_while_handling": link.__cause__ is None}
        for link in reversed(_with_its_causes(error))
    ]


def _with_its_causes(error: BaseException) -> list[BaseException]:
    """The latest first. One that `raise ... from None` hides counts too: it is often the telling one."""
    chain = [error]
    while len(chain) < MAX_CHAIN:
        cause = chain[-1].__cause__ or chain[-1].__context__
        if cause is None:
            break
        chain.append(cause)
    return chain


def _alone(error: BaseException) -> dict[str, object]:
    frames, entry = [], error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        frames.append({"file": code.co_filename, "line": entry.tb_lineno, "function": code.co_name})
        entry = entry.tb_next
    if isinstance(error, SyntaxError) and error.filename:  # Its place is in none of its frames.
        frames.append({"file": error.filename, "line": error.lineno, "function": ""})
    ours = "<probe_worker.watch"
    return {
        "type": type(error).__name__,
        "message": _message(error),
        "code": _code(error),
        "frames": [one for one in frames[::-1] if not str(one["file"]).startswith(ours)][
            :MAX_FRAMES
        ],
    }


def _message(error: BaseException) -> str:
    return f"{type(error).__name__}: {or_none(error.__str__)}"


def _code(error: BaseException) -> int | None:
    code = getattr(error, "error_code", None)
    return code if isinstance(code, int) else None
