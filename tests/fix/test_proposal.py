"""The proposal says what a fix by real pip could cost: a running job, a checkout or a fork."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.fix.support import SYMPY, files_of

FORK = {"url": "https://sam:secret@example.invalid/sympy.git", "vcs_info": {"vcs": "git"}}
SOURCES = {
    "an editable checkout": {"url": "file:///src/sympy", "dir_info": {"editable": True}},
    "a fork or a build from version control": FORK,
    "a fork or a build of its own": {"url": "file:///src/sympy.whl", "archive_info": {}},
}


def comes_from(real, name, version, source, content=SYMPY):
    real.add(
        name,
        version,
        {**content, f"{name}-{version}.dist-info/direct_url.json": json.dumps(source)},
    )


@contextmanager
def job(python, code="", **options):
    command = [python, "-c", f"{code}\nprint(flush=True); input()", "--token=secret"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as one:
        one.stdout.readline()
        yield one.pid
        one.communicate(b"\n", timeout=60)


@pytest.mark.rig
def test_running_processes_are_named_and_enter_declines(real):
    files = files_of(real.prefix)
    maps = f"import mmap; f = open({str(real.site / 'sympy/core.py')!r}); "
    maps += "m = mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ)"
    with (
        job(real.python) as by_path,
        job("python", env={"PATH": str(real.prefix / "bin")}) as activated,
        job("bin/python", cwd=real.prefix) as relative,
        job(sys.executable, maps) as by_library,
        job(sys.executable) as unrelated,
    ):
        status, text = real.answer(b"y\n\n")
        users = {by_path, activated, relative, *([by_library] if sys.platform == "linux" else [])}
        assert all(f"  {pid} " in text for pid in users)
        assert f"  {unrelated} " not in text
        assert "[y/N]" in text
        assert "secret" not in text
        assert (status, files_of(real.prefix)) == (0, files)
        assert set(real.fix("--yes")["changes"][0]["in_use_by"]) == users
        assert f"  {by_path} " in real.fix("--undo")["said"]


@pytest.mark.parametrize("what", SOURCES)
def test_yes_alone_never_replaces_an_own_build(what, real):
    comes_from(real, "sympy", "1.12", SOURCES[what])
    files = files_of(real.prefix)
    result = real.fix("--yes")
    assert (result["outcome"], result["exit_code"], files_of(real.prefix)) == ("refused", 1, files)
    assert f"sympy is {what}" in result["said"]
    assert "--replace sympy" in result["said"]
    assert "secret" not in result["said"]


def test_a_checkout_from_setup_py_develop(real):
    checkout = real.home / "src"
    checkout.mkdir()
    for path in real.site.glob("sympy*"):
        shutil.move(path, checkout)
    (real.site / "easy-install.pth").write_text(f"{checkout}\n")
    (real.site / "sympy.egg-link").write_text(f"{checkout}\n.")
    result = real.fix("--yes")
    assert result["outcome"] == "refused"
    assert f"sympy is an editable checkout, at {checkout}" in result["said"]


@pytest.mark.rig
def test_the_option_or_an_answer_replaces_it(real):
    comes_from(real, "sympy", "1.12", FORK)
    files = files_of(real.prefix)
    assert real.fix("--yes", "--replace", "SymPy")["outcome"] == "fixed"
    real.fix("--undo", "--yes")
    assert files_of(real.prefix) == files
    _, text = real.answer(b"y\ny\n")
    assert text.index("sympy is a fork") < text.index("Fixed:")


def test_what_conda_built_is_no_fork(real):
    by_conda = {**SYMPY, "sympy-1.12.dist-info/INSTALLER": "conda\n"}
    comes_from(real, "sympy", "1.12", {"url": "file:///home/conda/work", "dir_info": {}}, by_conda)
    assert "fork" not in real.fix("--dry-run")["said"].replace(os.fspath(real.home), "")


@pytest.mark.rig
def test_a_fork_that_would_be_replaced_as_a_dependency(real):
    comes_from(real, "mpmath", "0.9", FORK, {"mpmath/__init__.py": "# my fork"})
    files = files_of(real.prefix)
    result = real.fix("--yes")
    assert (result["outcome"], files_of(real.prefix)) == ("refused", files)
    assert "--replace mpmath" in result["said"]
    assert real.fix("--yes", "--replace", "mpmath")["outcome"] == "fixed"
