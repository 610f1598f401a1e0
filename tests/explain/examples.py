"""Every example of a failure that the project holds: of each sign, and of each kind of fault."""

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
    **{sign.rule.name: sign.entry["example"] for sign in all_signs()},
    **{code: fires for code, (fires, _) in KINDS.items()},
    **_OF_RULES,
}


def in_groups(count):
    """For `parametrize`: few tests, which the workers can still share."""
    names = list(EXAMPLES)
    return [names[start::count] for start in range(count)]
