import subprocess
import sys

import pytest

pytest.register_assert_rewrite("tests.support", "tests.diagnose.recorded")

try:
    from hypothesis import settings
except ImportError:  # `make test-gpu` does without it.
    pass
else:
    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _plain_shell(monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/bash")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "NO_COLOR", "SLURM_JOB_ID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def make_venv(tmp_path):
    def make(name="env", *options):
        folder = tmp_path / name
        command = [sys.executable, "-m", "venv", "--without-pip", *options, folder]
        subprocess.run(command, check=True, timeout=60)
        return folder

    return make
