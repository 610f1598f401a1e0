"""The command line's entry. `_commands/group.py` lists the commands."""

import gc
import os
import sys


def main(as_module: bool = False) -> None:
    gc.set_threshold(20_000)  # Loading modules makes many objects, and no garbage.
    try:
        from kernodeck._commands.group import root

        root(prog_name="kernodeck", obj=as_module, windows_expand_args=False)
    except SystemExit as request:
        if sys.flags.inspect:  # Under PYTHONINSPECT, Python would print a traceback and exit 1.
            os._exit(request.code if isinstance(request.code, int) else 0)
        raise
    except (OSError, MemoryError, RuntimeError) as error:  # No file, memory or thread to be had.
        sys.exit(
            f"kernodeck: kernodeck itself failed: {error!r}. Look at `ulimit -a` and the disks."
        )
    finally:
        gc.freeze()  # Spares the collections of Python's own shutdown.
