"""Every example of a failure that the project holds: of each sign, and of each kind of fault."""

import re

from kernodeck._rules.signs import all_signs
from tests.explain.logs import KINDS
from tests.explain.support import SITE, traceback, uncaught

_OF_RULES = {
    "own bug": uncaught("NameError: name 'batch' is not defined"),
    "unknown error": uncaught("ValueError: the batch is empty", "/app/a.py", f"{SITE}/peft/a.py"),
    "own class": uncaught("AttributeError: 'Pipeline' object has no attribute 'size'"),
    "own keyword": uncaught(
        "TypeError: StepLR.__init__() got an unexpected keyword argument 'verbose'"
    ),
    "caught": traceback("KeyError: 'label'"),
    "no file": uncaught("FileNotFoundError: [Errno 2] No such file or directory: 'data/rows.csv'"),
    "no module": uncaught("ModuleNotFoundError: No module named 'cv2'"),
    "own module": uncaught("ModuleNotFoundError: No module named 'gizmo.parts'"),
    "no name": uncaught(
        f"ImportError: cannot import name 'Novel' from 'peft' ({SITE}/peft/__init__.py)"
    ),
    "moved": uncaught("ImportError: cannot import name 'cached_download' from 'huggingface_hub'"),
    "hidden": uncaught(
        "ImportError: cannot import name 'load' from 'datasets' (/app/datasets/__init__.py)"
    ),
    "version": uncaught("ImportError: gizmo requires accelerate>=0.26.0"),
    "library": uncaught(
        "ImportError: libgizmo.so.3: cannot open shared object file", f"{SITE}/gizmo/a.py"
    ),
    "symbol": uncaught(f"ImportError: {SITE}/gizmo/ops.so: undefined symbol: _ZN3c104cuda3runEv"),
    "compiler": "ops.cpp:3:1: error: expected a name\nERROR: Failed building wheel for gizmo",
    "no wheel": "ERROR: No matching distribution found for gizmo==1.0",
}
EXAMPLES = {
    **{
        f"{sign.rule.name} ({number})": example
        for sign in all_signs()
        for number, example in enumerate(sign.entry["examples"])
    },
    **{code: fires for code, (fires, _) in KINDS.items()},
    **_OF_RULES,
}
# One of each sign, for the tests that would be too slow on all.
FIRST_EXAMPLES = {
    name: log for name, log in EXAMPLES.items() if not re.search(r"\([1-9]\d*\)$", name)
}
