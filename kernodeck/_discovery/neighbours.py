"""The environments near a target that have torch: the classic case of the wrong interpreter."""

import itertools
import os
from collections.abc import Iterator

from kernodeck._discovery import places
from kernodeck._discovery.environments import Discovery
from kernodeck._discovery.places import prefix_of
from kernodeck._model.facts import Neighbour

MAX_NEIGHBOURS = 20


def with_torch(prefix: str | None, cwd: str | None, seconds: float) -> tuple[Neighbour, ...]:
    """The nearest first. Those that kernodeck would not run are not recommended."""
    discovery = Discovery()

    def steps() -> Iterator[object]:
        folders = [cwd or ".", *([os.path.dirname(prefix)] if prefix else [])]
        nearby = list(places.in_projects(folders, depth=1))
        for path, origin in itertools.chain(places.active(), nearby, places.of_tools()):
            home = places.absolute(path if os.path.isdir(path) else prefix_of(path))
            sites = places.site_folders(home)
            has_torch = any(os.path.isdir(os.path.join(site, "torch")) for site in sites)
            is_target = prefix and os.path.realpath(home) == os.path.realpath(prefix)
            in_project = (path, origin) in nearby
            yield has_torch and not is_target and discovery.add(path, origin, in_project=in_project)

    found, _ = discovery.within(seconds, steps())
    return tuple(
        Neighbour(other.target.python, other.torch.version, other.torch.cuda, other.torch.backend)
        for other in found
        if other.torch.version and not other.target.refusal
    )[:MAX_NEIGHBOURS]
