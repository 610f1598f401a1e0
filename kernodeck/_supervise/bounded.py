"""A bound for calls that have none of their own, such as reads of /proc or of a dead mount."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def bounded(call: Callable[[], T], seconds: float, discard: Callable[[T], object] = id) -> T:
    """Return `call()`, or raise TimeoutError. A result that comes too late goes to `discard`."""
    results: list[T] = []
    errors: list[Exception] = []
    lock = threading.Lock()
    waiting = True

    def run() -> None:
        try:
            result = call()
        except Exception as error:
            errors.append(error)
            return
        with lock:
            if waiting:
                results.append(result)
                return
        discard(result)

    thread = threading.Thread(target=run, name="kernodeck-bounded", daemon=True)
    thread.start()
    try:
        thread.join(max(seconds, 0))
    finally:
        with lock:
            waiting = False
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError()
