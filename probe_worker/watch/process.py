"""One watched process: its start, its signals, its forks and its children."""

from __future__ import annotations

import faulthandler
import functools
import json
import os
import signal
import stat
import sys

from probe_worker.boot.crash_reporting import report_native_crashes
from probe_worker.watch import hooks
from probe_worker.watch.ending import Ending
from probe_worker.watch.guard import hide_this_frame, if_possible, safely
from probe_worker.watch.imports import ImportWatcher, replace_function
from probe_worker.watch.outbox import NO_ROOM, Outbox, is_same_file, node_name
from probe_worker.watch.ranks import Rank
from probe_worker.watch.recorder import Recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SPAWNED_RANK = ("torch.multiprocessing.spawn", "_wrap")  # Its second argument is the rank's index.
LOADER_WORKER = ("torch.utils.data._utils.worker", "_worker_loop")


def watch_this_process(folder: str, settings_json: str) -> None:
    settings = json.loads(settings_json)
    if settings["node"] != node_name():
        return  # The folder is on a shared file system, and its parent is on another machine.
    outbox = Outbox(folder, settings["marker"])
    recorder = Recorder(outbox, folder, settings["sync"])
    recorder.start()
    rank = Rank(recorder)
    imports = ImportWatcher(recorder.importing)
    safely(hooks.install, imports, recorder, rank, settings["locate"])
    safely(_dump_stacks_to, outbox)
    if settings["stall"]:
        safely(_dump_stack_on_request, outbox)
    ending = Ending(recorder, rank)
    safely(ending.watch)
    imports.after("multiprocessing.process", functools.partial(_watch_targets, recorder, ending))
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: safely(_forked, recorder, rank, ending))
        imports.after("subprocess", functools.partial(_watch_subprocesses, outbox))
        imports.after("multiprocessing.popen_fork", functools.partial(_watch_workers, outbox))
    if if_possible(is_same_file, 1, settings["stdout_pipe"]):
        if_possible(_flush_each_line, sys.stdout)
    if settings["stoppable"]:  # Without a handler of its own, the program unwinds as for Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def _forked(recorder: Recorder, rank: Rank, ending: Ending) -> None:
    ending.forked()
    recorder.forked()
    rank.forked()


def _flush_each_line(stream: Any) -> None:
    """Output counts as progress, so it must not wait in a buffer.

    On a full disk, only a flush that the program has asked for may fail.
    """
    flush_text, flush_bytes = stream.flush, stream.buffer.flush

    def after_a_line() -> None:
        try:
            flush_bytes()
        except OSError as error:
            if error.errno not in NO_ROOM:  # The line stays in the buffer, as it would have.
                hide_this_frame(error)
                raise

    def flush() -> None:
        flush_text()
        flush_bytes()

    stream.reconfigure(line_buffering=True)
    if stat.S_ISREG(os.fstat(1).st_mode):
        stream.flush, stream.buffer.flush = flush, after_a_line


def _dump_stacks_to(outbox: Outbox) -> None:
    """On a crash, and on the SIGTERM with which a launcher ends its ranks.

    Both work while the GIL is held. Unlike a Python handler, this does not delay the signal.
    """
    if not faulthandler.is_enabled():
        if sys.platform == "linux":
            if_possible(report_native_crashes, outbox)
        faulthandler.enable(outbox.fd, all_threads=False)
    if sys.platform != "win32" and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        faulthandler.register(signal.SIGTERM, outbox.fd, all_threads=False, chain=True)


def _dump_stack_on_request(outbox: Outbox) -> None:
    """The parent asks with SIGURG, unless the program takes that signal for itself."""
    if sys.platform != "win32":
        native: Any = sys.modules["_signal"]
        set_handler, request = native.signal, signal.SIGURG

        @functools.wraps(set_handler)
        def wrapper(number: int, handler: object) -> Any:
            if number == request:
                safely(functools.partial(outbox.facts, "process", handles_sigurg=True))
            return set_handler(number, handler)

        # SIGURG is ignored by default, so it cannot harm a process that has left our hooks.
        faulthandler.register(request, outbox.fd, all_threads=False)
        native.signal = wrapper


def _watch_targets(recorder: Recorder, ending: Ending, module: Any) -> None:
    """A child of multiprocessing calls no excepthook, and after a fork no exit handler either."""

    def starting(process: Any) -> None:
        target, run = getattr(process, "_target", None), process.run
        name = (getattr(target, "__module__", None), getattr(target, "__name__", None))
        if name == LOADER_WORKER:
            recorder.retire()
            return
        if name == SPAWNED_RANK:
            recorder.wake()
            recorder.outbox.facts("process", spawn_index=process._args[1])
        # For a moment only: `run` is an attribute that the program can see.
        process.run = functools.partial(watched_run, process, run)

    def watched_run(process: Any, run: Callable[[], object]) -> None:
        del process.run
        try:
            run()
        except BaseException as error:
            hide_this_frame(error)
            # torch.multiprocessing.spawn stores the exception for its parent, and exits.
            cause = error.__context__ if isinstance(error, SystemExit) and error.code else error
            if cause is not None and not isinstance(cause, SystemExit):
                safely(recorder.wake)
                safely(ending.failed, cause)
            raise

    def wrap(bootstrap: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(bootstrap)
        def _bootstrap(process: Any, *arguments: Any, **keywords: Any) -> Any:
            safely(starting, process)
            status = bootstrap(process, *arguments, **keywords)
            safely(ending.finish)
            return status

        return _bootstrap

    replace_function(module, "BaseProcess._bootstrap", wrap)


def _watch_subprocesses(outbox: Outbox, module: Any) -> None:
    replace_function(module, "Popen._handle_exitstatus", functools.partial(_reporting, outbox))


def _watch_workers(outbox: Outbox, module: Any) -> None:
    replace_function(module, "Popen.poll", functools.partial(_reporting, outbox))


def _reporting(outbox: Outbox, reap: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the method in which a Popen learns its child's exit status."""

    @functools.wraps(reap)
    def wrapper(child: Any, *arguments: Any, **keywords: Any) -> Any:
        was_running = child.returncode is None
        try:
            result = reap(child, *arguments, **keywords)
        except BaseException as error:
            hide_this_frame(error)
            raise
        if was_running and child.returncode is not None:
            if_possible(outbox.child_exited, child.pid, child.returncode)
        return result

    return wrapper
