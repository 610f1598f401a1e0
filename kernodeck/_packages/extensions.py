"""Looks up the compiled packages of `_knowledge/extensions.toml`, which says what each key means."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kernodeck import _knowledge


class Release(NamedTuple):
    torch: str
    release: str
    cuda: int | None = None


class Extension(NamedTuple):
    is_imported: bool = False
    needs_cuda: bool = False
    same_cuda: bool = False
    on_torch_index: bool = False
    otherwise: str | None = None
    releases: Sequence[Release] = ()
    ready_for: Sequence[str] = ()
    torch_of: Mapping[str, str] = {}
    takes_nearest_cuda_from: str | None = None


@cache
def known() -> dict[str, Extension]:
    return {
        module: Extension(**entry)._replace(
            releases=[Release(**row) for row in entry.get("releases", ())]
        )
        for module, entry in _knowledge.read("extensions.toml").items()
    }


def named(module: str | None) -> Extension:
    return known().get(module or "", Extension())
