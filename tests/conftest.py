import compileall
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


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each command that a test starts would compile all the source."""
    for package in ("kernodeck", "probe_worker"):
        compileall.compile_dir(session.config.rootpath / package, quiet=2)


@pytest.fixture(autouse=True)
def _skip_without_its_environment(monkeypatch):
    from tests.support import skip_if_it_needs_an_absent_environment

    start = subprocess.Popen.__init__

    def checked(self, args, *more, **options):
        skip_if_it_needs_an_absent_environment(args)
        start(self, args, *more, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", checked)


@pytest.fixture(autouse=True)
def _plain_shell(monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/bash")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "NO_COLOR", "SLURM_JOB_ID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_fact_is_dropped(monkeypatch):
    """In a check that runs in this process, every fact of a worker must fit the model."""
    from kernodeck._check.collect import assemble
    from kernodeck._check.optional import _declaration
    from kernodeck._model.loading import load
    from tests.strict_facts import dropped

    lost = []

    def strict_load(cls, data):
        lost.extend(dropped(cls, data))
        return load(cls, data)

    for module in (assemble, _declaration):
        monkeypatch.setattr(module, "load", strict_load)
    yield
    assert not lost, "the model would drop these facts"


@pytest.fixture
def short_limits(monkeypatch, tmp_path_factory):
    """Allow short timeouts, in this process and for `support.run`. Returns one that suits a hang."""
    from kernodeck._model import limits
    from tests import short_limits, support

    for name, seconds in short_limits.SHORT.items():
        monkeypatch.setattr(limits, name, seconds)
    program = tmp_path_factory.mktemp("bin") / "kernodeck"
    program.write_text(f"#!{sys.executable}{short_limits.PROGRAM}")
    program.chmod(0o755)
    monkeypatch.setattr(support, "KERNODECK", str(program))
    return short_limits.HANG_S


@pytest.fixture
def make_venv(tmp_path):
    def make(name="env", *options):
        folder = tmp_path / name
        command = [sys.executable, "-m", "venv", "--without-pip", *options, folder]
        subprocess.run(command, check=True, timeout=60)
        return folder

    return make
