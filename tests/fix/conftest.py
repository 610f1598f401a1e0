import ensurepip
import zipfile
from pathlib import Path

import pytest

from fixtures import package_index
from tests.fix import releases
from tests.fix.support import SYMPY, TORCH_NEEDS, Broken, Real


@pytest.fixture(autouse=True)
def _outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def broken(make_venv, tmp_path, small_index):
    """An environment with the stand-in torch and no sympy. Its own installer is a stand-in."""
    prefix = make_venv("my env")
    with (prefix / "pyvenv.cfg").open("a") as settings:
        settings.write("uv = 0.9.0\n")
    environment = Broken(prefix, tmp_path, small_index)
    environment.add("torch", "2.14.1+cpu", package_index.torch_files("cpu"), TORCH_NEEDS)
    environment.add("typing_extensions", "4.15.0", {"typing_extensions.py": ""})
    return environment


@pytest.fixture(scope="session")
def small_index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    package_index.add_wheel(folder, "sympy", "1.14.0", SYMPY)
    package_index.add_wheel(folder, "typing_extensions", "4.15.0", {"typing_extensions.py": ""})
    package_index.publish_wheels(folder)
    return folder.as_uri()


@pytest.fixture(scope="session")
def pip(tmp_path_factory):
    """The pip that this Python ships. All environments share it, so it is compiled only once."""
    folder = tmp_path_factory.mktemp("pip")
    with zipfile.ZipFile(next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*"))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    script = {"sympy-1.14.0.data/scripts/isympy": "#!python\n", "sympy-1.14.0.data/data/NEWS": ""}
    package_index.add_wheel(folder, "sympy", "1.14.0", {**SYMPY, **script}, ["mpmath>=1.1"])
    package_index.add_wheel(folder, "mpmath", "1.3.0", {"mpmath/__init__.py": ""}, ["gmpy"])
    package_index.add_wheel(folder, "gmpy", "2.0", {"gmpy.py": ""})
    for name, needs in [
        ("later", "mpmath"),
        ("picky", "sympy>=1.14"),
        ("optional", "mpmath; extra == 'exact'"),
    ]:
        package_index.add_wheel(folder, name, "1.0", {f"{name}.py": "import mpmath, gmpy"}, [needs])
    package_index.publish_wheels(folder)
    return folder.as_uri()


@pytest.fixture
def real(make_venv, tmp_path, index, pip):
    return Real(make_venv("my env"), tmp_path, index, pip)


@pytest.fixture(scope="session")
def dated(tmp_path_factory):
    return releases.publish(tmp_path_factory.mktemp("index"))
