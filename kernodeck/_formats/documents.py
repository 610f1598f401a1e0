"""One report or several as Markdown, JUnit or metrics, which are all safe to share."""

import time

from kernodeck._check.health import health_of
from kernodeck._formats import junit, markdown
from kernodeck._model.batch import Batch, Entry
from kernodeck._model.report import Report


def render(answer: Report | Batch, form: str) -> str:
    batch = answer if isinstance(answer, Batch) else Batch((Entry("kernodeck", answer),))
    if form == "junit":
        return junit.render(batch)
    named = [(entry.report, entry.name if batch is answer else None) for entry in batch.entries]
    if form == "markdown":
        return "\n".join(markdown.render(report, name) for report, name in named)
    from kernodeck._formats import prometheus  # Its library is slow to import.

    healths = ((health_of(report, strict=False), name) for report, name in named)
    return prometheus.render([prometheus.Sample(h, time.time(), name=name) for h, name in healths])
