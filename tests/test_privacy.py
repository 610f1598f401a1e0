"""Canaries in every place that the user controls must stay out of the shareable formats."""

import getpass
import json
import re
import socket

import pytest

from fixtures import simgpu
from tests.support import TORCH_PYTHON, fake, run, script, simulator

CANARY = "Canary7f3a"
SHAREABLE = ("json", "markdown", "junit", "prometheus")
FAULTS = {
    "exception": {"import_": f"raise type('{CANARY}', (Exception,), {{}})('{CANARY} /home/x')"},
    "module": {"import_": f"import {CANARY}"},
    "library": {"import_": f"raise OSError('lib{CANARY}.so.1: cannot open shared object file')"},
    "symbol": {"import_": f"raise ImportError('undefined symbol: cublas{CANARY}')"},
    "version": {"import_": f"torch.__version__ += '.{CANARY}'; torch.version.hip = '{CANARY}'"},
    "driver": {"init": f"print('{CANARY}'); raise RuntimeError('{CANARY}')"},
    "crash": {"matmul": f"def {CANARY}(): os.abort()\n{CANARY}()"},
    "device": {"matmul": f"os.environ['FAKE_LANDS_ON'] = '{CANARY}'"},
}


def assert_clean(arguments, **options):
    for form in SHAREABLE:
        result = run(*arguments, "--format", form, **options)
        text = result.stdout + result.stderr
        assert result.returncode not in (1, 2)
        assert CANARY.lower() not in text.lower()
        assert not re.search(
            rf"\b({getpass.getuser()}|{socket.gethostname()})\b|GPU-a\d|Traceback", text
        )
        assert not re.search(r"(?<![\w/:])/\w+/", text)


@pytest.mark.rig
@pytest.mark.parametrize("fault", FAULTS)
def test_faults_of_the_target(fault, make_venv):
    folder = make_venv(CANARY)
    env = {**fake("xpu", **FAULTS[fault]), "ZE_AFFINITY_MASK": CANARY, "USER": CANARY}
    arguments = ("--python", folder, "--env", f"LD_LIBRARY_PATH=/{CANARY}")
    assert_clean(arguments, env=env, cwd=folder)
    details = json.loads(run(*arguments, "--json", "--details", env=env).stdout)["details"]
    assert details["python"] == str(folder / "bin/python")


@pytest.mark.rig
def test_faults_of_the_set_up(tmp_path, make_venv):
    folder = make_venv(CANARY)
    (folder / "torch.py").touch()
    (folder / "plain").touch()
    for python in (folder, folder / "missing", folder / "plain", CANARY):
        assert_clean(("--python", python), cwd=tmp_path)
    assert_clean(("--python", folder), cwd=folder)
    assert_clean(("--via", f"{CANARY} {CANARY}"))
    assert_clean(("--via", script(folder / "ssh", f"echo {CANARY} >&2; exit 255")))
    assert_clean(("--via", f"env A={CANARY}", "--python", folder / "bin/python"))
    assert CANARY in run("--python", folder).stdout  # The terminal is local.


@simulator
@pytest.mark.parametrize(("scenario", "mask"), [("healthy", CANARY), ("one-lost-of-4", "0,1,2")])
@pytest.mark.rig
def test_masks_and_uuids(scenario, mask):
    env = {**simgpu.variables(scenario), "CUDA_VISIBLE_DEVICES": mask}
    assert_clean(("--python", TORCH_PYTHON), env=env)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("RuntimeError: No CUDA GPUs are available", "devices_masked"),
        (
            f"ImportError: cannot import name 'x' from 'random' (/{CANARY}/random.py)",
            "stdlib_shadowed",
        ),
    ],
)
def test_explain_json(error, code):
    log = (
        f"GPU 0: NVIDIA {CANARY} RTX 3090\nCUDA_VISIBLE_DEVICES={CANARY}\n"
        f"PyTorch version: 2.4.0+{CANARY}\n{error}\n"
    )
    result = run("explain", "-", "--json", input=log)
    assert json.loads(result.stdout)["code"] == code
    assert CANARY not in result.stdout
