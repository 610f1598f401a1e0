import os

import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with nothing installed, in an empty folder."""
    for name in [
        n for n in os.environ if n.startswith(("PYENV", "XDG", "CONDA", "MAMBA", "UV_", "JUPYTER"))
    ]:
        monkeypatch.delenv(name)
    for folder in ("home", "work"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"
