"""`%kernodeck`, for IPython and Jupyter."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import click
from IPython.core.error import UsageError as MagicUsageError
from IPython.display import display

from kernodeck._api import Report
from kernodeck._check import collect
from kernodeck._check.collect.targets import split_wrapper
from kernodeck._explain import explain
from kernodeck._model.plan import Target
from kernodeck._rules.program.unknown_error import PROGRAM_FAILED
from kernodeck._terminal import options

OPTIONS = [name for name in options.PROBING if name not in ("python", "via")]
show: Any = display  # IPython gives it no annotations.


def load_ipython_extension(shell: Any) -> None:
    shell.register_magic_function(magic, magic_name="kernodeck")


def magic(line: str) -> None:
    """Check this kernel's Python, and explain the last exception. See `%kernodeck --help`."""
    try:
        arguments = split_wrapper(line) if line.strip() else ()
        _command.main(arguments, "%kernodeck", standalone_mode=False)
    except click.UsageError as error:
        raise MagicUsageError(error.format_message()) from None
    except ValueError as error:
        raise MagicUsageError(str(error)) from None
    except click.Abort:
        raise KeyboardInterrupt from None


@click.command()
@options.shared(*OPTIONS)
def _command(**given: Any) -> None:
    """Check this kernel's Python in a process of its own, and explain the last exception."""
    target = Target(
        sys.executable, env=options.variables_of(given), origin="this notebook's kernel"
    )
    report = Report(**vars(collect.check(target, options.plan_of(given))))
    show(report)
    for remark in _about_the_kernel(report):
        print(remark)
    error = getattr(sys, "last_value", None)
    if isinstance(error, Exception) and not isinstance(error, MagicUsageError):
        _explain_last(error, report)


def _about_the_kernel(report: Report) -> Iterator[str]:
    """What the check, in a new process, cannot know of this one."""
    loaded = getattr(sys.modules.get("torch"), "__version__", None)
    installed = report.pytorch.version
    # A report leaves out a tag after the "+" that it does not know.
    if loaded and installed and installed not in (loaded, str(loaded).partition("+")[0]):
        yield (
            f"This kernel still runs PyTorch {loaded}, and {installed} is installed now. "
            "Restart the kernel to use it."
        )
    holders = (holder for gpu in report._evidence.nvml.gpus or () for holder in gpu.holders or ())
    crowded = report.code in ("out_of_memory", "device_busy")
    if crowded and any(holder.pid == os.getpid() for holder in holders):
        yield f"Process {os.getpid()}, which holds the GPU, is this kernel. Restart it to free the GPU."


def _explain_last(error: Exception, report: Report) -> None:
    found, name = explain(error), f"The last exception, {type(error).__name__},"
    if found.code in (None, PROGRAM_FAILED.name):  # The notebook has shown its traceback already.
        print(f"{name} shows no fault of PyTorch or the GPU that kernodeck knows.")
    elif not report.ok and report.code in (finding.code for finding in found.findings):
        print(f"{name} agrees with this verdict.")
    else:
        print(f"{name} was read too.")
        show(found)
