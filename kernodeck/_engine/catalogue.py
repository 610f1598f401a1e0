"""Every rule that is written in Python. Importing this loads each module that declares some."""

from importlib import import_module
from pkgutil import walk_packages

from kernodeck import _rules
from kernodeck._rules.cause import RULES

__all__ = ["RULES"]

for _module in walk_packages(_rules.__path__, f"{_rules.__name__}."):
    import_module(_module.name)
