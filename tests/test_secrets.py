"""Secrets stay off command lines, and out of what --details writes down."""

import json
import os
import stat
import sys

import pytest

from tests.support import fake, run, script, valid

TOKEN = "hf_Inherited0123456789"
AWKWARD = 'it\'s a $(secret) \\n\n"of" two lines, \udce9\n'
PYTHON = ("--python", sys.executable)
RAISES_THE_TOKEN = fake(import_="raise RuntimeError('401 for ' + os.environ['HF_TOKEN'])")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("command", [(), ("health",), (*PYTHON,), ("envs", "--only")], ids=str)
def test_details_are_the_owners_and_hold_no_inherited_secret(command, tmp_path):
    redirected = tmp_path / "redirected"
    redirected.touch(0o644)
    with redirected.open("w") as file:
        run(
            *(*command, *PYTHON, "--device", "cpu", "--json", "--details", "--output", "output"),
            env={**RAISES_THE_TOKEN, "HF_TOKEN": TOKEN, "XDG_RUNTIME_DIR": str(tmp_path)},
            **{"cwd": tmp_path, "umask": 0o022, "capture_output": False, "stdout": file},
        )
    for path in (redirected, tmp_path / "output"):
        assert mode(path) == 0o600
        assert TOKEN not in path.read_text()
        assert "401 for ***" in path.read_text()


def test_a_shareable_file_keeps_the_usual_mode(tmp_path):
    run(*PYTHON, "--output", tmp_path / "output", umask=0o022)
    assert mode(tmp_path / "output") == 0o644


def trial_of(folder, source, *arguments, options=(), env=None):
    (folder / "job.py").write_text(source)
    options = (*PYTHON, *options, "--trial", "trial", "--details", "--output", "output")
    result = run("run", *options, "--", "job.py", *arguments, cwd=folder, env=env, umask=0o022)
    return result, json.loads((folder / "trial/trial.json").read_text())


def test_a_trial_holds_no_inherited_secret(tmp_path):
    secrets = {"HF_TOKEN": TOKEN, "PGPASSWORD": "p@ss word", "UNREMARKABLE": "passed-by-its-name"}
    source = (
        f"import os; said = ' '.join(map(os.environ.get, {list(secrets)}))\n"
        "print(said, os.getcwd(), 'true'); raise RuntimeError(said)"
    )
    env = {**secrets, "PWD": str(tmp_path), "USE_AUTH": "true"}
    result, _ = trial_of(tmp_path, source, TOKEN, options=("--env", "UNREMARKABLE"), env=env)
    assert " ".join(secrets.values()) in result.stdout
    for path in (tmp_path / "output", *(tmp_path / "trial").iterdir()):
        assert mode(path) == 0o600
        assert not any(secret in path.read_text() for secret in secrets.values())
    assert f"*** *** *** {tmp_path} true" in (tmp_path / "trial/log.txt").read_text()


@pytest.mark.parametrize("source", ["raise SystemExit(3)", "1 / 0"])
def test_masking_leaves_kernodecks_own_words(source, tmp_path):
    words = ("program", "failed", "Linux", "exit")
    _, trial = trial_of(tmp_path, source, *(f"--metric-key={word}" for word in words))
    valid(json.loads((tmp_path / "output").read_text()), "run")
    (process,), (wording,) = trial["details"]["job"]["processes"], trial["details"]["findings"]
    assert trial["details"]["command"][1:] == ["--metric-key=***"] * len(words)
    assert (process["role"], process["python"]["system"] == "***") == ("program", False)
    assert wording["summary"].startswith("The program ")
    assert "***" not in str(wording)


@pytest.mark.parametrize("way", ["here", "wrapper", "ssh", "fleet"])
def test_a_variable_that_is_passed_by_name_is_on_no_command_line(way, tmp_path):
    seen, lines = tmp_path / "seen", tmp_path / "lines"
    lines.touch()
    record = f'echo "$@" >> {lines}; unset PASSED'
    wrapper = script(tmp_path / "wrapper", f'{record}; exec "$@"')
    ssh = script(
        tmp_path / "ssh", f'{record}; while [ "$1" != a ]; do shift; done; shift; sh -c "$*"'
    )
    command = {
        "here": (),
        "wrapper": ("--via", wrapper),
        "ssh": ("--via", f"{ssh} a"),
        "fleet": ("fleet", "--nodes", "a"),
    }[way]
    env = fake(import_=f"open({str(seen)!r}, 'wb').write(os.environb[b'PASSED'])")
    env |= {"PASSED": AWKWARD, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    options = ("--device", "cpu", "--env", "PASSED", "--env", "OTHER=1", "--json", "--details")
    result = run(*command, *PYTHON, *options, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    assert seen.read_bytes() == os.fsencode(AWKWARD)
    assert "two lines" not in lines.read_text() + result.stdout


def test_a_variable_that_is_not_set_is_refused():
    result = run("--env", "NO_SUCH_VARIABLE")
    assert (result.returncode, "is not set" in result.stderr) == (2, True)


def test_the_offer_of_a_fix_does_not_spell_out_the_value():
    options = (*PYTHON, "--device", "cpu", "--env", "HF_TOKEN", "--env", "OTHER=1")
    text = run(*options, env={"HF_TOKEN": TOKEN}).stdout
    assert "kernodeck fix" in text
    assert "--env OTHER=1" in text
    assert TOKEN not in text


def test_the_suggestion_of_locate_passes_it_by_name_too(tmp_path):
    options = ("--env", "BATCH", "--env", "OTHER=1")
    _, trial = trial_of(tmp_path, "", options=options, env={"BATCH": "64"})
    assert " --env BATCH --env OTHER=1 -- job.py" in trial["details"]["job"]["locate_command"]
