"""Find out why PyTorch cannot use the GPU.

The names in `__all__` are the whole public API. Modules with a leading underscore are private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from kernodeck._api import Report, check, report_schema
    from kernodeck._explain import Explanation, explain
    from kernodeck._model.report import Finding
    from kernodeck._version import __version__

__all__ = ["Explanation", "Finding", "Report", "__version__", "check", "explain", "report_schema"]

# Loaded on first use, so that the command line pays only for what it runs.
_HOMES = {
    "check": "_api",
    "report_schema": "_api",
    "explain": "_explain",
    "Explanation": "_explain",
    "load_ipython_extension": "_magic",  # IPython looks for it on `%load_ext kernodeck`.
    "Finding": "_model.report",
    "Report": "_api",
    "__version__": "_version",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'kernodeck' has no attribute {name!r}")
        return getattr(_import_module(f"kernodeck.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
