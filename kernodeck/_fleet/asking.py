"""Asks a cluster's own tool which nodes there are."""

import subprocess
from collections.abc import Sequence

from kernodeck._support.errors import UsageError

LIMIT_S = 30


class Refused(UsageError):
    """The tool ran, and gave a reason for not answering."""


def ask(command: Sequence[str], tool: str) -> str:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=LIMIT_S,
        )
    except OSError as error:
        raise UsageError(f"{tool} cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"{tool} gave no answer within {LIMIT_S} s") from None
    if result.returncode:
        # kubectl logs each of its retries before it gives the reason.
        reason = result.stderr.strip().splitlines()[-1:] or [f"status {result.returncode}"]
        raise Refused(f"{tool} failed: {reason[0][-400:]!r}")
    return result.stdout
