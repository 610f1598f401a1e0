"""The packages around torch, from their files: what each requires, and what hides one.

A check gathers this in a worker of its own, while the main one imports torch.
"""

from __future__ import annotations

import os

from probe_worker import files
from probe_worker.session import Session, or_none
from probe_worker.stages import project
from probe_worker.stages.requirements import distributions, requires

REPACKAGERS = ("conda", "debian", "rpm")
OF_THE_SYSTEM = ("/usr/lib/", "/usr/lib64/", "/nix/store/")


def describe(session: Session) -> None:
    installed = distributions(session.path.entries)
    # A folder with metadata in it is one that packages are installed into, also on PYTHONPATH.
    sites = {os.path.dirname(folder) for _, folder in installed.values() if _is_wheel(folder)}
    modules = {name for site in sites for name in _modules_in(site)}
    own = [entry for entry in session.path.entries if (entry or ".") not in sites]
    suspects = sorted({name for entry in own for name in _modules_in(entry or ".")} & modules)
    session.facts(
        "requirements",
        of_all={name: requires(folder) for name, (_, folder) in installed.items()},
        modules=sorted(modules),
        repackaged=[
            name
            for name, (_, folder) in installed.items()
            if files.read(folder, "INSTALLER") in REPACKAGERS or folder.startswith(OF_THE_SYSTEM)
        ],
        shadows=list(filter(None, map(session.path.shadow, suspects))),
        project=or_none(project.read) or {},
    )


def _is_wheel(metadata: str) -> bool:
    """A build leaves an egg-info in the folder of the project itself."""
    return metadata.endswith(".dist-info")


def _modules_in(folder: str) -> list[str]:
    stems = (name.partition(".")[0] for name in files.listing(folder))
    return [stem for stem in stems if stem.isidentifier()]
