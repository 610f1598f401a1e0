"""The offered command, run by the real tool against a small index on loopback, replaces the build."""

import functools
import os
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fixtures import simgpu
from kernodeck._diagnose.fixes.managers import INDEX
from tests.support import FAKE_TORCH, check, simulator

pytestmark = [pytest.mark.rig, simulator]


def publish(folder, version, backend):
    """The stand-in torch as a wheel."""
    (folder / "torch").mkdir(parents=True)
    path = folder / "torch" / f"torch-{version}-py3-none-any.whl"
    info = f"torch-{version}.dist-info"
    with open(f"{FAKE_TORCH}/torch/__init__.py") as source, zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            "torch/__init__.py",
            source.read().replace('"FAKE_BACKEND", "cpu"', f'"FAKE_BACKEND", "{backend}"'),
        )
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(
            f"{info}/RECORD",
            f"torch/__init__.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n",
        )


@pytest.fixture
def index(tmp_path):
    publish(tmp_path / "index/default", "2.14.1", "cpu")  # As on Windows: CPU only, and no tag.
    publish(tmp_path / "index/cu126", "2.14.1+cu126", "cuda")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(
    ("set_up", "afterwards"),
    [
        ("{python} -m venv .venv && .venv/bin/python -m pip install torch -i {default}", "true"),
        ("uv venv -p {python} && uv pip install torch", "true"),
        ("uv init --bare --name app -p {python} && uv add -p {python} torch", "uv sync"),
    ],
    ids=["pip", "uv", "uv project"],
)
def test_the_fix_replaces_the_build_and_stays(set_up, afterwards, index, tmp_path):
    project = tmp_path / "my project"
    project.mkdir()
    env = {
        "PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}",
        "HOME": str(tmp_path),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_INDEX_URL": f"{index}default",
        "UV_PYTHON_DOWNLOADS": "never",
    }

    def shell(command, cwd=project):
        subprocess.run(["sh", "-c", command], cwd=cwd, env=env, check=True, timeout=300)

    shell(set_up.format(python=sys._base_executable, default=f"{index}default"))
    gtx_1080 = simgpu.variables("healthy", CC="6.1")
    before = check(project / ".venv", env=gtx_1080)
    assert before.code == "cpu_build"
    shell(before.findings[0]._local.command.replace(INDEX, index), cwd=tmp_path)
    shell(afterwards)
    assert check(project / ".venv", env=gtx_1080).code == "ok"
