"""What the tests of `explain` share. The logs are composed, and model-labelled."""

import io
import textwrap

from kernodeck._formats.explanation_text import as_data
from kernodeck._reports.explanation import explain_stream
from tests.support import valid

SITE = "/srv/env/lib/python3.12/site-packages"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:4000"
XID_79 = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."


def explain(text):
    found = explain_stream(io.BytesIO(text if isinstance(text, bytes) else text.encode()), "sh")
    valid(as_data(found), "explanation")
    return found


def findings_in(log):
    """Without the cost of the schema."""
    return explain_stream(io.BytesIO(log.encode()), "sh").findings


def first_of(log):
    return next(iter(findings_in(log)), None)


def first(log):
    return explain(log).findings[0]


def codes_in(log):
    return [finding.code for finding in explain(log).findings]


def traceback(error, *files):
    """As a function that caught it would print it."""
    frames = "".join(
        f'  File "{file}", line 7, in work\n    go()\n' for file in files or ["/app/train.py"]
    )
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def uncaught(error, *files):
    return traceback(error, *files).replace("in work", "in <module>", 1)


def of_rank(rank, text):
    return textwrap.indent(text, f"[rank{rank}]: ")


def steps(count):
    return "".join(f"step {n} loss 0.{n * 7919}\n" for n in range(count))
