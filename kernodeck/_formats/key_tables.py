"""docs/keys.md: every key of the JSON, from the schema."""

import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

Schema = dict[str, Any]


def page() -> str:
    schema = json.loads(files("kernodeck").joinpath("report.schema.json").read_bytes())
    lines = [
        "# Keys",
        "",
        "`make docs` writes this page from `kernodeck/report.schema.json`. `check` is the report of a",
        "check, of `health`, of `burn` and of the `/report` of `serve`. `a[].b` is a key of each item.",
    ]
    for name, part in {"check": schema, **schema["$defs"]}.items():
        lines += ["", f"## {name}", "", part.get("description", ""), ""]
        lines += ["| Key | Value | Meaning |", "|---|---|---|", *_rows(part, "")]
    return "\n".join(lines) + "\n"


def _rows(part: Schema, prefix: str) -> Iterator[str]:
    for key, value in part.get("properties", {}).items():
        yield f"| `{prefix}{key}` | {_kind(value)} | {value.get('description', '')} |"
        if "items" in value:
            yield from _rows(value["items"], f"{prefix}{key}[].")
        else:
            yield from _rows(value, f"{prefix}{key}.")


def _kind(value: Schema) -> str:
    if reference := value.get("$ref"):
        name = reference.split("/")[2] if reference.startswith("#/$defs/") else "check"
        return f"see [{name}](#{name})"
    if options := value.get("anyOf") or value.get("oneOf"):
        return " or ".join(map(_kind, options))
    if allowed := value.get("enum") or ([value["const"]] if "const" in value else None):
        return ", ".join(f"`{'null' if one is None else one}`" for one in allowed)
    types = value.get("type", "any")
    kind = types if isinstance(types, str) else " or ".join(types)
    return f"{kind}: {_kind(value['items'])}" if "$ref" in value.get("items", ()) else kind
