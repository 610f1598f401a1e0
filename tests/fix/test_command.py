"""`kernodeck fix` as a real process, with an installer that behaves as each test tells it to."""

import os
import pty
import signal
import subprocess
from dataclasses import replace

import pytest

from kernodeck._packages.applicable import why_not
from tests.fix.support import INSTALL_SYMPY, files_of, unpack
from tests.support import alive, check, eventually, run

HARM = 'rm -r "$SITE"/torch; echo half > "$SITE"/half.py'
HANG = f'{HARM}; echo $$ > "$STOCK"/draft; mv "$STOCK"/draft "$STOCK"/pid; exec sleep 300'
FILL_THE_DISK = 'cat /dev/zero > "$PREFIX"/filler'


def hanging(broken):
    broken.installer(HANG)
    process, pid = broken.start("--yes"), broken.home / "stock/pid"
    assert eventually(pid.exists, 120)
    return process, int(pid.read_text())


def test_the_text_of_a_fix_and_its_undo(broken, snapshot):
    files = files_of(broken.prefix)
    assert broken.text("--yes") == snapshot(name="fix")
    assert broken.text("--undo", "--yes") == snapshot(name="undo")
    assert files_of(broken.prefix) == files
    assert "No fix is recorded" in broken.fix("--undo", "--yes")["said"]


@pytest.mark.parametrize("options", [(), ("--dry-run", "--yes")])
def test_without_consent_nothing_changes(options, broken):
    result = broken.fix(*options)
    assert (result["outcome"], result["exit_code"], broken.calls) == ("proposed", 4, [])
    assert not (broken.prefix / ".kernodeck-undo").exists()


@pytest.mark.parametrize(
    ("keys", "status", "calls"),
    [(b"y\ny\n", 0, 1), (b"y\n\n", 4, 0), (b"\n", 4, 0), (b"\x04", 130, 0)],
)
def test_on_a_terminal_it_asks(keys, status, calls, broken):
    ours, theirs = pty.openpty()
    os.write(ours, keys)
    streams = {"stdin": theirs, "stdout": subprocess.DEVNULL, "stderr": theirs}
    assert (
        subprocess.run(broken.command, env=broken.env, timeout=300, **streams).returncode == status
    )
    asked = os.read(ours, 4096)
    assert b"Start the search? [y/N]" in asked
    assert (b"Apply this fix? [y/N]" in asked) == keys.startswith(b"y")
    assert len(broken.calls) == calls


@pytest.mark.parametrize(
    ("installer", "outcome"),
    [
        (f"{HARM}; exit 1", "failed"),
        ('touch "$SITE"/useless.py', "not_helped"),
        (HARM, "made_worse"),
    ],
    ids=["fails", "does nothing", "does harm"],
)
def test_a_fix_that_goes_wrong_is_taken_back_and_not_repeated(installer, outcome, broken):
    files = files_of(broken.prefix)
    broken.installer(installer)
    result = broken.fix("--yes")
    assert (result["outcome"], result["exit_code"], len(broken.calls)) == (outcome, 4, 1)
    assert (files_of(broken.prefix), result["changes"][0]["kept"]) == (files, False)


def test_the_next_fault_is_mended_in_the_same_change(broken):
    subprocess.run(["rm", "-r", *broken.site.glob("typing_extensions*")], check=True)
    files = files_of(broken.prefix)
    broken.installer(f'{INSTALL_SYMPY}; cp -R "$STOCK"/typing* "$SITE"')
    result = broken.fix("--yes")
    assert [trial["result"] for trial in result["changes"][0]["trials"]][-1] == "works"
    assert (result["outcome"], len(broken.calls)) == ("fixed", 1)
    broken.add("later", "1.0", {"later.py": ""})
    assert broken.fix("--undo", "--yes")["outcome"] == "undone"
    subprocess.run(["rm", "-r", *broken.site.glob("later*")], check=True)
    assert files_of(broken.prefix) == files


def test_an_undo_does_not_destroy_a_later_upgrade(broken):
    broken.fix("--yes")
    (broken.site / "sympy-1.14.0.dist-info").rename(broken.site / "sympy-1.15.0.dist-info")
    result = broken.fix("--undo", "--yes")
    assert (result["outcome"], result["exit_code"]) == ("refused", 1)
    assert "later changes to sympy" in result["said"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_installer_and_loses_nothing(number, broken):
    files = files_of(broken.prefix)
    process, installer = hanging(broken)
    process.send_signal(number)
    process.communicate(timeout=120)
    assert (process.returncode, alive(installer), files_of(broken.prefix)) == (130, False, files)


@pytest.mark.rig
def test_two_cannot_run_and_a_kill_leaves_the_undo_ready(broken):
    files = files_of(broken.prefix)
    process, installer = hanging(broken)
    try:
        assert "Another fix of this environment is running" in broken.fix("--yes")["said"]
        assert "Another `kernodeck fix`" in broken.fix("--undo", "--yes")["said"]
        process.kill()
        process.wait()
        assert f"as process {installer}" in broken.fix("--undo", "--yes")["said"]
    finally:
        os.kill(installer, signal.SIGKILL)
        process.communicate()
    (broken.site / "mine.py").write_text("written after the kill")
    assert broken.fix("--undo", "--yes")["outcome"] == "undone"
    assert files_of(broken.prefix) == files
    assert [path.read_text() for path in broken.prefix.rglob("mine.py")] == [
        "written after the kill"
    ]


def test_what_is_not_a_package_of_our_own_is_printed_and_not_run(broken):
    broken.command[3] += "/bin/python"
    assert broken.fix("--yes", "--via", "env")["outcome"] == "refused"
    assert broken.calls == []
    report = check(broken.prefix, device="cpu")
    finding, evidence = report.findings[0], report._evidence
    assert why_not(finding, evidence) is None
    assert "not known" in why_not(replace(finding, confidence="unknown"), evidence)
    assert "this machine" in why_not(finding, replace(evidence, run=None))
    elsewhere = replace(evidence.package, origin=f"{broken.prefix}-2/torch/__init__.py")
    assert "outside" in why_not(finding, replace(evidence, package=elsewhere))
    for fact, words in [({"system_python": True}, "the system"), ({"owned": False}, "not yours")]:
        environment = replace(evidence.environment, **fact)
        assert words in why_not(finding, replace(evidence, environment=environment))


def test_a_missing_tool_is_named(broken):
    (broken.home / "uv").unlink()
    broken.env["PATH"] = str(broken.home)
    assert "uv manages this environment, but it is not on PATH" in broken.fix("--yes")["said"]


def test_the_check_mentions_it_and_a_folder_that_is_not_utf_8_survives_both(broken):
    prefix = broken.prefix.rename(broken.home / "caf\udce9 $(x)")
    shown = run("--python", prefix, "--device=cpu", "--timeout=120").stdout
    commands = [
        line for line in shown.splitlines() if line.startswith(("  uv ", "  kernodeck fix"))
    ]
    env = {**broken.env, "SITE": str(broken.site.relative_to(broken.prefix))}
    env["PATH"] += os.pathsep + os.path.dirname(broken.command[0])
    broken.installer(f'test -x "$4" && cd "${{4%/bin/*}}" && {INSTALL_SYMPY}')
    for command in (f"{commands[1]} --yes", commands[0]):
        subprocess.run(["sh", "-c", command], env=env, cwd=broken.home, check=True, timeout=300)
    assert len(broken.calls) == 3  # No real uv takes that path, so the trial ran the step itself.


def test_a_fix_that_breaks_what_another_package_needs_is_no_success(broken, snapshot):
    """The installer does more than the copy did. What only an extra or another system needs is moot."""
    needs = ["six<1.17", "sympy<2", "six<1.17.0; extra == 'a'", "six<1; os_name == 'nt'", "a b"]
    broken.add("six", "1.16", {"six.py": ""})
    unpack(broken.home / "stock", "six", "1.17", {"six.py": ""})
    upgrade = 'rm -r "$SITE"/six*; cp -R "$STOCK"/six* "$SITE"'
    broken.installer(f"{INSTALL_SYMPY}; {upgrade}")
    broken.add("my-solver", "1.0", {"my_solver.py": ""}, needs)
    files = files_of(broken.prefix)
    assert broken.text("--yes").partition("[cpu_ok]")[2] == snapshot
    assert files_of(broken.prefix) == files


@pytest.mark.rig
def test_the_text_when_nothing_is_changed(broken, snapshot):
    assert broken.text("--dry-run") == snapshot(name="dry run")
    broken.installer("exit 2")
    assert broken.text("--yes").partition("the installer.")[2] == snapshot(
        name="the installer fails"
    )
    (broken.site / "torch/__init__.py").write_text("raise KeyError")
    assert broken.text("--yes") == snapshot(name="no package fix")


@pytest.mark.rig
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize(
    ("before", "words"), [(":", "uv failed"), (FILL_THE_DISK, "No space left on device")]
)
def test_a_full_disk_loses_nothing(before, words, broken):
    """The environment is moved to a small disk that only this test's processes see."""
    saved = broken.prefix.rename(broken.home / "saved")
    broken.prefix.mkdir()
    broken.installer(f'{HARM}; cat /dev/zero > "$SITE"/large.so')
    script = f"""
        mount -t tmpfs -o size=4m none "$PREFIX" && cp -a "$SAVED"/. "$PREFIX" || exit 77
        {before}
        "$@" --yes
        diff -r --no-dereference -x __pycache__ -x .kernodeck-undo -x filler "$SAVED" "$PREFIX"
    """
    env = {**broken.env, "PREFIX": str(broken.prefix), "SAVED": str(saved)}
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *broken.command]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    if result.returncode == 77 or result.stderr.startswith("unshare:"):
        pytest.skip("this machine allows no mount")
    assert result.returncode == 0, result.stdout
    assert words in result.stdout


def test_an_undo_in_a_copy_leaves_the_original_project_alone(broken):
    project = broken.home / "project"
    project.mkdir()
    prefix = broken.prefix.rename(project / ".venv")
    (project / "pyproject.toml").write_text("# before")
    (project / "uv.lock").touch()
    broken.command[3] = str(prefix)
    broken.env["SITE"] = str(prefix / broken.site.relative_to(broken.prefix))
    broken.installer(f'{INSTALL_SYMPY}; echo "# after" > "$3"/pyproject.toml')
    assert broken.fix("--yes")["outcome"] == "fixed"
    subprocess.run(["cp", "-a", project, broken.home / "copy"], check=True, timeout=60)
    broken.command[3] = str(broken.home / "copy/.venv")
    assert "is a copy or was moved" in broken.fix("--undo", "--yes")["said"]
    assert (project / "pyproject.toml").read_text() == "# after\n"
