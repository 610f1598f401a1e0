"""Edits to a project's manifest that keep its comments and its layout."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from kernodeck._fix.snapshot import Unusable
from kernodeck._model.change import ManifestEdit
from kernodeck._model.facts import Environment
from kernodeck._packages.pins import name_of
from kernodeck._packages.shell import real_path

FILES = {
    "uv-project": ("pyproject.toml", "uv.lock"),
    "poetry": ("pyproject.toml", "poetry.lock"),
    "pixi": ("pyproject.toml", "pixi.lock"),
}
CONDITIONS = {"marker", "extra", "group"}  # The keys by which a uv source applies only at times.


@dataclass(frozen=True)
class Rewrite:
    path: str
    before: str
    after: str


def files_of(environment: Environment) -> tuple[str, ...]:
    """The manifest and the lock file. Nothing, if the environment is not a project's."""
    if environment.project is None:
        return ()
    folder, (manifest, lock) = real_path(environment.project), FILES[environment.manager]
    if environment.manager == "pixi" and os.path.exists(os.path.join(folder, "pixi.toml")):
        manifest = "pixi.toml"
    return os.path.join(folder, manifest), os.path.join(folder, lock)


def rewritten(environment: Environment, edit: ManifestEdit) -> Rewrite:
    path = files_of(environment)[0]
    try:
        with open(path, encoding="utf-8", newline="") as file:
            before = file.read()
        mark = "\ufeff" if before.startswith("\ufeff") else ""
        document = tomlkit.parse(before.removeprefix(mark).replace("\r\n", "\n"))
        if environment.manager == "pixi":
            root = document if path.endswith("pixi.toml") else _table(document, "tool", "pixi")
            _edit_pixi(root, edit, environment.pixi_environment or "default")
        else:
            _edit_uv(_table(document, "tool", "uv"), edit)
        # tomlkit misplaces a new table among dotted keys.
        if tomlkit.parse(tomlkit.dumps(document)).unwrap() != document.unwrap():
            raise Unusable(f"{path} cannot be edited safely. Follow the next step by hand.")
    except (OSError, UnicodeError, TOMLKitError) as error:
        raise Unusable(f"{path} cannot be read: {error}") from None
    except (TypeError, AttributeError):
        raise Unusable(f"{path} has a value where its tool expects a table.") from None
    after = mark + tomlkit.dumps(document)
    return Rewrite(path, before, after.replace("\n", "\r\n") if "\r\n" in before else after)


def _edit_uv(uv: Any, edit: ManifestEdit) -> None:
    """An explicit index serves only the packages whose source names it."""
    index = {"name": edit.index_name, "url": edit.index_url, "explicit": True}
    if "index" not in uv:
        uv["index"] = tomlkit.aot()
    # An index that the user has given this name may be their mirror, and stays as it is.
    if all(known.get("name") != edit.index_name for known in uv["index"]):
        uv["index"].append(_inline(index) if isinstance(uv["index"], Array) else index)
    for name, sources in uv.get("sources", {}).items():
        choices = sources if isinstance(sources, list) else [sources]
        if name_of(name) in edit.packages and any(CONDITIONS.intersection(c) for c in choices):
            raise Unusable(
                f"This project chooses the index of {name} by a marker, an extra or a group, and "
                "one index for all would lose that. Sync with the extra that has this build, or "
                "follow the next step by hand for the entry that applies to this machine."
            )
    for name in edit.packages:
        _set(_table(uv, "sources"), name, _inline({"index": edit.index_name}))


def _edit_pixi(root: Any, edit: ManifestEdit, environment: str) -> None:
    """Each package is set where this environment lists it, or else next to torch."""
    features = _features(root, environment)
    sections = [section for feature in features for section in _with_targets(feature)]

    def listing(kind: str, *names: str) -> list[Any]:
        return [s for s in sections if set(names).intersection(map(name_of, s.get(kind, ())))]

    by_conda = listing("dependencies", *edit.conda_removals)
    homes = listing("pypi-dependencies", "torch") or by_conda or features[:1]
    for section in by_conda:
        for name in edit.conda_removals:
            section["dependencies"].pop(name, None)
    for name, version in edit.packages.items():
        wanted = {"version": version, **({"index": edit.index_url} if edit.index_url else {})}
        for section in listing("pypi-dependencies", name) or homes:
            _set(_table(section, "pypi-dependencies"), name, _inline(wanted))


def _features(root: Any, environment: str) -> list[Any]:
    """The tables that make up a pixi environment, its own features first."""
    definition = root.get("environments", {}).get(environment, [])
    settings = definition if isinstance(definition, dict) else {"features": definition}
    own = [_table(root, "feature", name) for name in settings.get("features", ())]
    return own if own and settings.get("no-default-feature") else [*own, root]


def _with_targets(feature: Any) -> Iterator[Any]:
    yield feature
    yield from feature.get("target", {}).values()


def _table(parent: Any, *names: str) -> Any:
    for name in names:
        if name not in parent:
            inline = isinstance(parent, InlineTable)
            parent[name] = tomlkit.inline_table() if inline else tomlkit.table()
        parent = parent[name]
    return parent


def _set(table: Any, name: str, value: Any) -> None:
    """Under the spelling that the manifest has for this package, if it has one."""
    table[next((key for key in table if name_of(key) == name), name)] = value


def _inline(values: dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table
