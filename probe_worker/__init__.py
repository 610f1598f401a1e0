"""The code that runs inside the target interpreter. Private to kernodeck.

Standard library only, Python 3.7 and later, ASCII source. It gathers facts and judges nothing.

The parent writes three JSON lines to stdin: the source of `gate`; an object with the run's
marker and the source of every module here; and the job, which names the probes to run.

The worker answers on stdout. A message is a newline, the marker, an ASCII JSON object and a
newline. Its `event` is one of:

    hello     pid
    begin     stage
    call      call             sent before each call that may hang or crash
    facts     section, data    merged into that section of the evidence
    progress                   an import is still advancing
    native    libraries        the native stack of a crash, innermost first
    end       stage, error     error is null when the probe ran to its end
    done                       the last message
    exit      status, dump     a lane has ended, leaving this stack dump

With `--all-devices` the worker forks once for each GPU. Such a fork is a lane: it speaks as a
worker does, and each message about it carries its number as `lane`.
"""
