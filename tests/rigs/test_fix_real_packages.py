"""`kernodeck fix` on real PyTorch, with real packages from the configured index."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fixtures import old_pins
from fixtures.environments import HOME
from kernodeck._fix.packages import differences, installed
from tests.support import linux, run, valid

pytestmark = [pytest.mark.rig, linux]


def state_of(name):
    files = ["find", HOME / name, "-name", "__pycache__", "-prune", "-o", "-type", "f"]
    return set(
        subprocess.check_output([*files, "-printf", "%p %s %T@\\n"], timeout=300).splitlines()
    )


@pytest.fixture
def copy_of():
    """A throwaway copy made of hard links. pip replaces files, and never writes into them."""
    originals = {}
    with tempfile.TemporaryDirectory(dir=HOME, prefix=".copy-") as folder:

        def copy(name):
            originals[name] = state_of(name)
            subprocess.run(["cp", "-al", HOME / name, folder], check=True, timeout=300)
            return Path(folder, name)

        yield copy
    for name, state in originals.items():
        assert state_of(name) == state, f".targets/{name} was changed through its copy"


def python(prefix, *arguments):
    return subprocess.run([prefix / "bin/python", *arguments], timeout=600).returncode


def fix(prefix, *options):
    options = ("--python", prefix, "--device=cpu", "--timeout=120", "--yes", "--json", *options)
    # These builds came from PyPI, so none of their fixes may need PyTorch's index.
    nowhere = {"KERNODECK_TORCH_INDEX": (prefix / "no-index").as_uri()}
    result = run("fix", *options, env=nowhere, timeout=1200)
    print(result.stderr)
    return valid(json.loads(result.stdout), "fix")


def assert_fixed(prefix, code, proof):
    result = fix(prefix)
    assert [(change["code"], change["outcome"]) for change in result["changes"]] == [
        (code, "fixed")
    ]
    assert (result["exit_code"], result["after"]["findings"]) == (0, [])
    assert python(prefix, "-c", proof) == 0


def changed(prefix, before):
    return [package.name for package in differences(before, installed(str(prefix)))]


def test_torch_2_2_with_numpy_2_and_the_undo(copy_of):
    prefix = copy_of("numpy2")
    before = installed(str(prefix))
    assert_fixed(prefix, "numpy_abi", "import torch; torch.ones(1).numpy()")
    assert changed(prefix, before) == ["numpy"]
    assert [f["code"] for f in fix(prefix, "--undo")["after"]["findings"]] == ["numpy_abi"]
    assert installed(str(prefix)) == before


@pytest.mark.long
def test_an_uninstalled_sympy_a_deleted_module_and_a_mismatched_torchvision(copy_of):
    prefix = copy_of("cuda")
    before = installed(str(prefix))
    assert python(prefix, "-m", "pip", "uninstall", "-qy", "sympy") == 0
    assert_fixed(prefix, "package_missing", "import sympy")

    shutil.rmtree(next(prefix.glob("lib/*/site-packages/networkx")))
    assert_fixed(prefix, "package_missing", "import networkx")

    assert python(prefix, "-m", "pip", "install", "-q", "--no-deps", "torchvision==0.28.0") == 0
    assert_fixed(prefix, "extension_mismatch", "import torchvision")
    assert changed(prefix, before) in ([], ["sympy"])  # A later sympy may have been published.


@pytest.mark.parametrize(
    "pin",
    ["flask==2.0.3", "openai==1.30.1", pytest.param("xarray==2023.1.0", marks=pytest.mark.long)],
)
def test_one_old_pin_and_the_rest_of_today(pin):
    original = state_of("cuda")
    with old_pins.project(pin) as folder:
        prefix = folder / ".venv"
        before = installed(str(prefix))
        ended = run("fix", "--python", prefix, "--yes", "--", "app.py", cwd=folder, timeout=1200)
        assert (ended.returncode, "So that the fix lasts" in ended.stdout) == (0, True), (
            ended.stdout
        )
        assert python(prefix, folder / "app.py") == 0
        assert len(changed(prefix, before)) <= 3
        assert not {"torch", pin.partition("==")[0]} & set(changed(prefix, before))
    assert state_of("cuda") == original
