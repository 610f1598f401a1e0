"""Chooses the event that ended a job. It goes by roles, ranks and order, and knows no causes."""

from collections.abc import Sequence

from kernodeck._model.event import Event


def choose_root(events: Sequence[Event]) -> Event | None:
    """`events` are in the order of time. None if the job got over them all."""
    fatal = [event for event in events if not event.went_on]
    if not fatal:
        return None
    if own := [event for event in fatal if event.role == "own"]:
        return own[0]
    echoes = [event for event in fatal if event.role == "echo"]
    first = (echoes or fatal)[0]
    # Other ranks can work on for a while after one has died, until they wait for it.
    dead = [event for event in events if _is_another_ranks_death(event, first)]
    return dead[-1] if dead else first


def _is_another_ranks_death(event: Event, echo: Event) -> bool:
    is_another_rank = event.rank is not None and event.rank != echo.rank
    return event.was_final and event.role == "own" and is_another_rank
