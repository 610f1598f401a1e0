"""`kernodeck envs`."""

from dataclasses import replace
from typing import Any

import click

from kernodeck._check.environments import batch_of, listing_of
from kernodeck._discovery.environments import Discovery, Found, distinct
from kernodeck._formats import batch, json
from kernodeck._model.plan import Target
from kernodeck._support.errors import UsageError
from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Terminal, interruptible, warn

SEARCH_LIMIT_S = 15


@click.command("envs")
@click.argument(
    "folders", nargs=-1, metavar="[DIR]...", type=click.Path(exists=True, file_okay=False)
)
@click.option("--list", "list_only", is_flag=True, help="Only find them. Nothing is run.")
@click.option("--only", is_flag=True, help="Look in DIR alone, not where tools keep environments.")
@options.shared(without=("via",))
def command(folders: tuple[str, ...], list_only: bool, only: bool, **given: Any) -> None:
    """Find the environments and Jupyter kernels, and check them all.

    \b
    Examples:
      kernodeck envs                     this project's, conda's, pyenv's, ...
      kernodeck envs ~/projects --only   those under one folder
      kernodeck envs --list
    """
    with options.usage_errors():
        plan, variables = options.plan_of(given), options.variables_of(given)
        named = [Target(python).python for python in given["python"]]
        if list_only and given["form"] not in (None, "text", "json"):
            raise UsageError("--list prints text or JSON")
        wanted = options.output_of(given)
    terminal, discovery = Terminal(wanted.form), Discovery()
    with interruptible() as cancel:
        found, complete = discovery.within(
            SEARCH_LIMIT_S, discovery.everything(folders, named, only)
        )
        if not complete:
            warn(f"the search was cut off after {SEARCH_LIMIT_S} s, so the list may lack some")
        if not (found or list_only):
            found = [Found(Target(".", origin="search", refusal=("none_found",)), "(none)")]
        for one, name in zip(found, distinct([one.name for one in found]), strict=True):
            one.name, one.target = name, replace(one.target, env={**one.target.env, **variables})
        if list_only:
            data = listing_of(found, wanted.details)
            if failure := checking.save(lambda: data, wanted):
                warn(failure.summary)
            terminal.write(
                batch.listing(found, terminal.style) if terminal.wants_text else json.render(data)
            )
            terminal.exit(1 if failure else 0)
        reports = checking.check_all(found, plan, given["jobs"], terminal, cancel)
        checking.deliver(batch_of(found, reports), wanted, terminal, batch.render)
