"""Every rule that is written in Python. Importing this loads each module that declares some."""

from importlib import import_module
from pkgutil import walk_packages

from kernodeck._diagnose import causes
from kernodeck._diagnose.cause import RULES

__all__ = ["RULES"]

for _module in walk_packages(causes.__path__, f"{causes.__name__}."):
    import_module(_module.name)
