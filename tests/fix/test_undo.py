"""After a fix by real pip or uv, the undo loses nothing that the user has done since."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import url2pathname

import pytest

from fixtures import package_index
from tests.fix import first_format
from tests.fix.support import SYMPY, files_of
from tests.support import ROOT

RELEASED = "b32b1bf"  # The last commit that wrote the first format.
ALL_IS_BACK = "The environment is as it was"


def undo(real, outcome="undone"):
    result = real.fix("--undo", "--yes", "--details")
    assert result["outcome"] == outcome, result["said"]
    return result["said"]


def edit_unnoticeably(path, text):
    """In place, with the same size and time, so that only the content shows it."""
    before = path.stat()
    assert len(text) == before.st_size
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(params=["today's format", "the first format"])
def fixed(request, real):
    """`files` is what an undo has to give."""
    real.files = files_of(real.prefix)
    if request.param == "today's format":
        assert real.fix("--yes")["outcome"] == "fixed"
    else:
        with first_format.recorded(real.prefix):
            real.install("sympy>=1.13.3")
    return real


@contextmanager
def meanwhile(real, action, fails=False):
    """`action` runs while the installer waits for the index's first answer."""
    actions = [action]

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            is_pip = self.headers["User-Agent"].startswith("pip")  # The search's uv asks first.
            while actions and is_pip:
                actions.pop()()
            path = url2pathname(real.index.removeprefix("file://") + self.path)
            path += "index.html" if path.endswith("/") else ""
            self.send_response(404 if fails and is_pip else 200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            with open(path, "rb") as file:
                self.wfile.write(file.read())

    with HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        real.env["PIP_INDEX_URL"] = f"http://127.0.0.1:{server.server_port}"
        yield
        server.shutdown()


def test_with_no_later_change_all_is_back_and_nothing_is_left_over(fixed):
    fixed.run("-c", "import sympy, mpmath")
    assert ALL_IS_BACK in undo(fixed)
    assert files_of(fixed.prefix) == fixed.files
    assert not list(fixed.prefix.glob(".kernodeck-undo/displaced-*"))


@pytest.mark.rig
def test_edits_and_additions_are_moved_aside_or_kept_and_named(fixed):
    edit_unnoticeably(fixed.site / "sympy/core.py", "# mine")
    work = {"mpmath/__init__.py": "# patch", "mpmath/new.py": "# new", "sympy/own.py": "# own"}
    for path, text in work.items():
        (fixed.site / path).write_text(text)
    said = undo(fixed)
    for path, text in {**work, "sympy/core.py": "# mine"}.items():
        assert len(fixed.holders_of(text)) == 1
        assert path in said
    assert ALL_IS_BACK not in said
    (fixed.site / "sympy/own.py").unlink()
    assert files_of(fixed.prefix) == fixed.files


@pytest.mark.parametrize("source", ["a file", "an index"])
@pytest.mark.rig
def test_a_fork_with_the_same_version(source, fixed):
    content = {**SYMPY, "sympy/__init__.py": "# fork", "sympy/mine.py": "# more"}
    package_index.add_wheel(fixed.home / "forks", "sympy", "1.14.0", content)
    wheel = next(fixed.home.glob("forks/*/*.whl"))
    which = [wheel] if source == "a file" else ["--no-index", "-f", wheel.parent, "sympy"]
    fixed.install("--force-reinstall", *which)
    forked = files_of(fixed.prefix)
    if source == "a file":
        assert "later changes to sympy" in undo(fixed, "refused")
        assert files_of(fixed.prefix) == forked
    else:
        assert "sympy/mine.py" in undo(fixed)
        assert files_of(fixed.prefix) == fixed.files
    assert [len(fixed.holders_of(text)) for text in ("# fork", "# more")] == [1, 1]


@pytest.mark.rig
@pytest.mark.parametrize("name", ["later", "optional"])
def test_what_a_later_package_needs_stays(name, fixed):
    fixed.install(name)
    said = undo(fixed)
    fixed.run("-c", f"import {name}, sympy.lazy")
    assert f"mpmath, which {name} needs" in said
    assert ALL_IS_BACK not in said


@pytest.mark.rig
def test_a_later_package_that_rules_the_old_version_out(fixed):
    fixed.install("picky")
    files = files_of(fixed.prefix)
    assert "picky, which came later, needs sympy>=1.14" in undo(fixed, "refused")
    assert files_of(fixed.prefix) == files


@pytest.mark.rig
def test_a_package_that_became_a_link_to_a_checkout(fixed):
    checkout = fixed.home / "checkout"
    shutil.move(fixed.site / "sympy", checkout)
    (fixed.site / "sympy").symlink_to(checkout)
    files = files_of(checkout)
    undo(fixed)
    assert (files_of(checkout), files_of(fixed.prefix)) == (files, fixed.files)


def test_an_edit_of_a_file_that_uv_linked_from_its_cache(real):
    real.use_uv()
    real.env["UV_LINK_MODE"] = "hardlink"
    files = files_of(real.prefix)
    real.fix("--yes")
    edit_unnoticeably(real.site / "sympy/core.py", "# mine")
    assert "sympy/core.py" in undo(real)
    assert (len(real.holders_of("# mine")), files_of(real.prefix)) == (1, files)


@pytest.mark.rig
def test_an_edit_that_reached_the_saved_copy_through_another_link(real):
    os.link(real.site / "sympy/core.py", real.home / "in another environment")
    real.fix("--yes")
    (real.home / "in another environment").write_text("# edited there")
    said = undo(real)
    assert real.holders_of("# edited there") == [real.site / "sympy/core.py"]
    assert "sympy/core.py" in said
    assert ALL_IS_BACK not in said


@pytest.mark.rig
@pytest.mark.parametrize("fails", [False, True], ids=["undo", "automatic undo"])
def test_what_others_write_while_pip_runs(fails, real):
    weights, edited = real.prefix / "share/models/weights.bin", real.site / "typing_extensions.py"

    def work():
        weights.parent.mkdir(parents=True)
        weights.write_text("weights")
        edited.write_text("# in place")
        (real.site / "notes.py").write_text("# notes")

    with meanwhile(real, work, fails):
        result = real.fix("--yes")
    assert result["outcome"] == ("failed" if fails else "fixed")
    said = result["said"] if fails else undo(real)
    assert (weights.read_text(), edited.read_text()) == ("weights", "# in place")
    assert len(real.holders_of("# notes")) == 1
    assert all(name in said for name in ("weights.bin", "typing_extensions.py", "notes.py"))
    assert ALL_IS_BACK not in said


@pytest.mark.parametrize("fails", [False, True], ids=["undo", "automatic undo"])
@pytest.mark.rig
def test_a_package_that_the_user_installs_while_pip_runs(fails, real):
    with meanwhile(real, lambda: real.install("-i", real.index, "later"), fails):
        result = real.fix("--yes")
    said = result["said"] if fails else undo(real)
    real.run("-c", "import later, sympy.lazy")
    assert "later.py" in said


def test_a_manifest_that_is_edited_while_a_fix_fails(broken):
    project = broken.home / "project"
    project.mkdir()
    broken.command[3] = str(broken.prefix.rename(project / ".venv"))
    (project / "pyproject.toml").write_text("# before")
    (project / "uv.lock").touch()
    broken.installer('echo "# mine" > "$3"/pyproject.toml; exit 1')
    undone = broken.fix("--yes", "--details")["changes"][0]["undo"]
    assert (project / "pyproject.toml").read_text() == "# before"
    assert [(project / path).read_text() for path in undone["moved_aside"]] == ["# mine\n"]


@pytest.mark.rig
def test_a_later_fix_keeps_the_undo_that_holds_the_only_copy_of_a_patch(real):
    (real.site / "sympy/core.py").write_text("# patch")
    files = files_of(real.prefix)
    real.fix("--yes")
    shutil.rmtree(real.site / "sympy")
    assert real.fix("--yes")["outcome"] == "fixed"
    assert len(real.holders_of("# patch")) == 1
    undo(real)
    undo(real)
    assert files_of(real.prefix) == files


@pytest.mark.rig
def test_an_undo_that_is_killed_halfway_and_edits_before_the_next(real):
    many = {f"sympy/m{number}.py": "# old" for number in range(3000)}
    real.add("sympy", "1.12", {**SYMPY, **many, "sympy/lazy.py": ""})
    files = files_of(real.prefix)
    real.fix("--yes")
    (real.site / "mpmath/__init__.py").write_text("# before the kill")
    first = real.site / "sympy/m0.py"
    command = [*real.command, "--undo", "--yes"]
    with subprocess.Popen(command, env=real.env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not first.exists():
            pass
        process.send_signal(signal.SIGKILL)
    if not (real.prefix / ".kernodeck-undo/1/record.json").exists():
        pytest.skip("the undo ended before the signal came")
    first.write_text("# after the kill")
    (real.site / "sympy/m999.py").write_text("# in the way")
    assert real.fix("--yes")["outcome"] == "refused"
    said = undo(real)
    assert all(name in said for name in ("mpmath/__init__.py", "sympy/m0.py", "sympy/m999.py"))
    for text in ("# before the kill", "# after the kill", "# in the way"):
        assert len(real.holders_of(text)) == 1
    first.write_text("# old")
    assert files_of(real.prefix) == files


def test_the_first_format_after_a_kill(real):
    files = files_of(real.prefix)
    with first_format.recorded(real.prefix, finished=False):
        real.install("sympy>=1.13.3")
    (real.site / "sympy/core.py").write_text("# mine")
    undo(real)
    assert (len(real.holders_of("# mine")), files_of(real.prefix)) == (1, files)


@pytest.mark.rig
def test_a_fix_by_the_released_kernodeck_is_undone(real):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        pytest.skip("this needs the repository's history")
    (released := real.home / "released").mkdir()
    subprocess.run(["tar", "x"], cwd=released, input=archive.stdout, check=True, timeout=60)
    files = files_of(real.prefix)
    command = [sys.executable, "-m", "kernodeck", *real.command[1:], "--yes"]
    subprocess.run(command, cwd=released, env=real.env, check=True, timeout=300)
    assert '"record_version": 1' in (real.prefix / ".kernodeck-undo/1/record.json").read_text()
    assert ALL_IS_BACK in undo(real)
    assert files_of(real.prefix) == files


def test_the_undo_of_an_environment_that_is_not_trusted(broken):
    """This one was made in another folder, so its undo folder may be a stranger's."""
    broken.fix("--yes")
    prefix = broken.prefix.rename(broken.home / ".venv")
    files = files_of(prefix)
    del broken.command[2:4]
    result = broken.fix("--undo", "--yes")
    assert (result["outcome"], files_of(prefix)) == ("refused", files)
    assert "name it with --python" in result["said"]
