"""Each way of installing runs the main job, outside the checkout, and brings no torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.environments import installed_python
from tests.fix import releases
from tests.fix.support import App
from tests.support import ROOT, TORCH_PYTHON, valid

pytestmark = pytest.mark.rig
BIN = Path(sys.executable).parent
NEWEST = next(filter(installed_python, ("3.15", "3.14", "3.13", "3.12")), "3.11")
TOOLS = {
    "pip": "{python} -m venv . && bin/pip install -q {source}",
    "pipx": "pipx install -q --python {python} {source}",
    "uv tool": "uv tool install -q --python {python} {source}",
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT],
        check=True,
        timeout=300,
    )
    return {"wheel": next(folder.iterdir()), "git": f"git+file://{ROOT}"}


@pytest.mark.parametrize(("source", "version"), [("wheel", "3.10"), ("git", NEWEST)])
@pytest.mark.parametrize("tool", TOOLS)
def test_it_installs_and_runs(tool, source, version, sources, tmp_path, make_venv):
    python = installed_python(version) or pytest.skip(f"Python {version} is not installed")
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    homes = {
        "PIPX_HOME": "pipx",
        "PIPX_BIN_DIR": "bin",
        "PIPX_MAN_DIR": "man",
        "UV_TOOL_DIR": "uv",
        "UV_TOOL_BIN_DIR": "bin",
    }
    env = {
        **os.environ,
        **{name: str(tmp_path / folder) for name, folder in homes.items()},
        "PATH": f"{BIN}:{os.environ['PATH']}",
    }
    subprocess.run(
        TOOLS[tool].format(python=python, source=sources[source]),
        shell=True,
        cwd=tmp_path,
        env=env,
        check=True,
        timeout=600,
    )
    command = [tmp_path / "bin/kernodeck", "--python", TORCH_PYTHON, "--device", "cpu", "--json"]
    report = valid(json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=120)))
    assert report["execution"]["loss"] == 196
    assert not list(tmp_path.rglob("site-packages/torch"))
    assert len(list(tmp_path.rglob("kernodeck/report.schema.json"))) >= 1

    prefix = make_venv("app/env")
    app = App(prefix, prefix.parent, releases.publish(tmp_path / "index"), pip=prefix)
    app.command[0] = tmp_path / "bin/kernodeck"
    app.has("model==1.0", script="import model")
    assert app.fix("--yes", "--", app.home / "app.py")["outcome"] == "fixed"
