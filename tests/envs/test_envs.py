"""Finding real environments, and checking many at once."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from fixtures import simgpu
from kernodeck._discovery import trust
from kernodeck._discovery.environments import distinct, short_name
from tests.envs.support import SITE, batch, kernel, verdicts, with_torch
from tests.support import TORCH_PYTHON, check, codes, report_of, run, script, simulator, valid
from tests.terminal import on_a_terminal

pytestmark = pytest.mark.usefixtures("home")

root_only = pytest.mark.skipif(os.geteuid() != 0, reason="changing a file's owner needs root")


def ours(rows, tmp_path):
    """Leaves out what this machine keeps in system-wide places."""
    return {row["name"]: row for row in rows if row["details"]["python"].startswith(str(tmp_path))}


def listing(tmp_path, *arguments, **env):
    result = run("envs", "--list", "--json", "--details", *arguments, env={"PATH": "", **env})
    return ours(valid(json.loads(result.stdout), "listing")["environments"], tmp_path)


def test_every_tools_place_is_searched(tmp_path, home, make_venv):
    places = {
        "work/.venv": "project",
        "work/api/env": "project",
        "work/.pixi/envs/gpu": "pixi",
        "home/miniforge3/envs/ml": "conda",
        "elsewhere/listed é": "conda",
        "home/.pyenv/versions/3.12.1": "pyenv",
        "home/.local/share/uv/python/cpython-3.13": "uv",
        "home/.cache/pypoetry/virtualenvs/app-py3.11": "poetry",
        "home/.local/share/virtualenvs/site-x1": "pipenv",
        "home/.virtualenvs/old": "virtualenvwrapper",
        "on": "active virtualenv",
    }
    template = make_venv("template")
    for place in places:
        shutil.copytree(template, tmp_path / place, symlinks=True)
    (home / ".conda").mkdir()
    (home / ".conda/environments.txt").write_text(
        f"{tmp_path}/elsewhere/listed é\r\n/gone\r\n", "utf-16"
    )
    found = listing(tmp_path, VIRTUAL_ENV=str(tmp_path / "on")).values()
    assert {row["details"]["python"]: row["origin"] for row in found} == {
        f"{tmp_path}/{place}/bin/python": origin for place, origin in places.items()
    }


def test_aliases_merge_and_venvs_of_one_base_do_not(tmp_path, make_venv):
    first, _ = make_venv("work/a"), make_venv("work/b")
    (tmp_path / "work/link").symlink_to(first)
    (tmp_path / "work/loop").symlink_to(tmp_path / "work")
    found = listing(
        tmp_path, "--python", first / "bin/python3", PATH=f"{first}/bin", VIRTUAL_ENV=str(first)
    )
    assert {name: row["shell"] for name, row in found.items()} == {"a": True, "b": False}


def test_listing_runs_nothing(tmp_path, make_venv):
    (make_venv("work/a") / SITE / "run.pth").write_text(f"import os; os.mkdir('{tmp_path}/ran')")
    assert list(listing(tmp_path)) == ["a"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "arguments",
    ["envs --list", "envs --list . --python old/python", "--quick --python a --python b/c"],
)
def test_the_current_folder_may_be_deleted(arguments, tmp_path, home):
    (home / "shims").mkdir()
    script(home / "shims/python", "exit 1")
    (tmp_path / "work").rmdir()
    result = run(*arguments.split(), env={"PATH": str(home / "shims"), "JUPYTER_PATH": "data"})
    assert (result.stderr, "Name" in result.stdout) == ("", True)
    assert "internal_error" not in result.stdout


def test_kernels(tmp_path, home, make_venv):
    env, data = with_torch(make_venv("work/lab")), home / ".local/share/jupyter"
    argv = [str(env / "bin/python"), "-m", "ipykernel_launcher"]
    kernel(env / "share/jupyter", "python3", {"argv": ["python", "-m", "ipykernel_launcher"]})
    kernel(env / "share/jupyter", "rel", {"argv": ["{resource_dir}/../../../../bin/python"]})
    kernel(data, "saved", json.dumps({"argv": argv}).encode("utf-8-sig"))
    kernel(data, "own", {"argv": argv, "env": {"FAKE_AT_MATMUL": "${HOW}"}})
    kernel(data, "ir", {"argv": ["R", "--slave"], "language": "R"})
    kernel(data, "wrapped", {"argv": ["conda", "run", "python"], "language": "python"})
    kernel(data, "stale", {"argv": [str(tmp_path / "removed/bin/python")]})
    for name, content in {
        "text": b"{oops",
        "list": [],
        "empty": {"argv": []},
        "env": {"argv": argv, "env": {"A": 1}},
    }.items():
        kernel(data, name, content)
    checked = batch("envs", "--device", "cpu", "--details", env={"PATH": "", "HOW": "os.abort()"})
    reports = ours(checked["reports"], tmp_path)
    assert reports["lab"]["kernels"] == ["python3", "rel", "saved"]
    assert {name: report["code"] for name, report in reports.items()} == {
        "lab": "cpu_ok",
        "own": "compute_crash",
        "wrapped": "not_checked",
        **dict.fromkeys(("text", "list", "empty", "env", "stale"), "interpreter_broken"),
    }


@simulator
def test_a_kernels_own_mask_is_mended_in_its_file(home):
    spec = {"argv": [TORCH_PYTHON], "env": {"CUDA_VISIBLE_DEVICES": ""}}
    kernel(home / ".local/share/jupyter", "masked", spec)
    reports = batch("envs", "--quick", env={**simgpu.variables("healthy"), "PATH": ""})["reports"]
    (finding,) = next(report["findings"] for report in reports if report["name"] == "masked")
    assert (finding["code"], "kernel.json" in finding["fix"]) == ("devices_masked", True)


def test_a_folder_with_the_users_name_is_not_shared(monkeypatch):
    monkeypatch.setenv("USER", "sam")
    paths = ("/scratch/sam/.venv/bin/python", "/opt/conda/envs/sam/bin/python")
    assert list(map(short_name, paths)) == [".venv", "home"]


@pytest.mark.rig
def test_one_table_with_a_hung_and_a_broken_one(tmp_path, make_venv):
    with_torch(make_venv("work/a hung one"), first="import time; time.sleep(100)")
    with_torch(make_venv("work/café 日本"))
    make_venv("work/bare")
    (make_venv("work/dangling") / "bin/python").unlink()
    (tmp_path / "work/dangling/bin/python").symlink_to("/gone/python")
    options = ("envs", "--only", "--device", "cpu", "--timeout", 5, "--jobs", 2)
    data = batch(*options)
    assert verdicts(data) == {
        "a hung one": "import_timeout",
        "bare": "torch_missing",
        "café 日本": "cpu_ok",
        "dangling": "interpreter_broken",
    }
    assert (data["status"], data["exit_code"]) == ("failed", 7)
    screen = on_a_terminal(*options, env={"NO_COLOR": "1"})
    assert "3 of 4 checked" in screen
    assert "1 passed, 2 failed, 1 without PyTorch or not run." in screen


@pytest.mark.rig
def test_no_torch_fails_only_when_none_has_it(make_venv):
    options = ("envs", "--only", "--device", "cpu")
    assert batch(*options)["exit_code"] == 3
    bare = make_venv("work/bare")
    assert batch(*options)["exit_code"] == 4
    good = with_torch(make_venv("work/good"))
    assert batch(*options)["exit_code"] == 0
    suites = ElementTree.fromstring(run(*options, "--format", "junit").stdout)
    assert (suites.get("failures"), len(suites)) == ("0", 2)
    named = batch("--python", good, "--python", bare, "--python", good, "--device", "cpu")
    assert (list(verdicts(named)), named["exit_code"]) == (["good", "bare", "good #2"], 4)


@root_only
@pytest.mark.parametrize(
    "hand_over",
    [
        lambda env: os.chown(env / "bin", 12345, -1),
        lambda env: os.lchown(env / "bin/python", 12345, -1),
        lambda env: (env / SITE).chmod(0o777),
        lambda env: (os.chown(env, -1, 12345), env.chmod(0o775)),
    ],
)
def test_what_another_user_controls_is_listed_and_not_run(hand_over, tmp_path, make_venv):
    theirs = with_torch(make_venv("work/theirs"), first=f"open('{tmp_path}/ran', 'w')")
    with_torch(make_venv("work/mine"))
    hand_over(theirs)
    options = ("envs", "--only", "--device", "cpu")
    data = batch(*options)
    assert (verdicts(data), data["exit_code"]) == ({"mine": "cpu_ok", "theirs": "not_checked"}, 0)
    assert not (tmp_path / "ran").exists()
    assert verdicts(batch(*options, "--python", theirs))["theirs"] == "cpu_ok"


def test_a_sticky_folder_above_is_harmless(tmp_path):
    (tmp_path / "work/file").touch()
    (tmp_path / "work").chmod(0o1777)
    assert trust.why_untrusted([str(tmp_path / "work/file")]) is None
    assert "can write" in trust.why_untrusted([str(tmp_path / "work")])


@simulator
@pytest.mark.parametrize(
    "crowded", [{"COMPUTE_MODE": 3}, {"CONTEXTS": 1}], ids=["exclusive", "nearly full"]
)
@pytest.mark.rig
def test_parallel_probes_do_not_fail_each_other(crowded, tmp_path):
    env = simgpu.variables("healthy", STATE=tmp_path, FAULT="sync=sleep:2", **crowded)
    data = batch("--python", TORCH_PYTHON, "--python", TORCH_PYTHON, "--jobs", 2, env=env)
    assert list(verdicts(data).values()) == ["ok", "ok"]


@pytest.mark.rig
@simulator
def test_a_fault_common_to_all_is_said_once():
    text = run(
        "--python", TORCH_PYTHON, "--python", TORCH_PYTHON, env=simgpu.variables("driver-mismatch")
    ).stdout
    assert text.count("Next step") == 1
    assert "[driver_mismatch] cuda and cuda #2" in text


@simulator
def test_torch_in_a_neighbour(make_venv):
    bare, gpu = make_venv("work/bare"), simgpu.variables("healthy")
    cpu = with_torch(make_venv("work/cpu"))
    assert codes(check(bare, env=gpu)) == ["torch_missing"]  # A CPU build is no answer to a GPU.
    assert codes(check(bare, device="cpu")) == ["torch_missing", "torch_in_other_env"]
    cuda = with_torch(make_venv("home/.virtualenvs/ml"), "cuda")
    report = check(cpu, env=gpu)
    assert codes(report) == ["cpu_build", "torch_in_other_env"]
    assert report.findings[1]._local.command == f"kernodeck --python {cuda}/bin/python"
    assert codes(check(cpu, env=simgpu.variables("old-driver"))) == ["cpu_build"]


@pytest.mark.rig
def test_names_stay_text_and_hold_no_home(make_venv, home):
    odd = make_venv("work/<a>&\x1b[2J|`b`")
    for form in ("text", "markdown", "junit"):
        assert "\x1b" not in run("envs", "--only", "--format", form).stdout
    suites = ElementTree.fromstring(run("envs", "--only", "--format", "junit").stdout)
    assert suites[0].get("name") == odd.name.replace("\x1b", "\\x1b")
    paths = (
        f"{home}/.venv/bin/python",
        "/home/sam/.venv",
        "/p/app/.venv",
        "/usr/bin/python3",
        "python3.12",
    )
    assert list(map(short_name, paths)) == [".venv", ".venv", "app (.venv)", "system", "python3.12"]
    assert distinct(["a", "a #2", "a"]) == ["a", "a #2", "a #3"]


@pytest.mark.rig
def test_a_real_conda_environment_and_a_real_kernel(tmp_path, home):
    micromamba = shutil.which("micromamba") or pytest.skip("micromamba is not installed")
    prefix = tmp_path / "conda é" / "lab one"
    create = [
        micromamba,
        "create",
        "-qy",
        "-r",
        tmp_path / "root",
        "-p",
        prefix,
        "-c",
        "conda-forge",
    ]
    subprocess.run(
        [*create, "python={}.{}".format(*sys.version_info), "ipykernel"], check=True, timeout=900
    )
    install = [
        "-m",
        "ipykernel",
        "install",
        "--user",
        "--name",
        "masked",
        "--env",
        "CUDA_VISIBLE_DEVICES",
        "",
    ]
    subprocess.run([prefix / "bin/python", *install], check=True, timeout=120)
    (prefix / SITE / "real.pth").write_text(TORCH_PYTHON.replace("bin/python", SITE))
    env = {**simgpu.variables("healthy"), "PATH": "", "CONDA_ENVS_PATH": str(prefix.parent)}
    reports = ours(batch("envs", "--details", "--timeout", 90, env=env)["reports"], tmp_path)
    assert {name: r["code"] for name, r in reports.items()} == {
        "lab one": "ok",
        "masked": "devices_masked",
    }
    assert reports["lab one"]["kernels"] == ["python3"]
    alone = report_of("--python", prefix, "--details")["details"]["evidence"]["environment"]
    assert (alone["manager"], alone["conda_tool"]) == ("conda", "micromamba")


@root_only
def test_a_base_python_out_of_reach_is_not_called_gone(tmp_path, make_venv):
    """Root without its right to override permissions is as any other user."""
    setpriv = shutil.which("setpriv") or pytest.skip("setpriv is not installed")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/python").symlink_to(os.path.realpath(sys.executable))
    os.chown(tmp_path / "theirs", 12345, 12345)
    (tmp_path / "theirs").chmod(0o700)
    python = make_venv("work/env") / "bin/python"
    python.unlink()
    python.symlink_to(tmp_path / "theirs/python")
    limited = [
        setpriv,
        "--bounding-set=-dac_override,-dac_read_search",
        sys.executable,
        "-m",
        "kernodeck",
    ]
    checked, listed = (
        subprocess.run(
            [*limited, *words, "--python", python], capture_output=True, text=True, timeout=60
        ).stdout
        for words in (["check"], ["envs", "--list", "--only"])
    )
    assert f"leads to {tmp_path}/theirs/python, in a folder that this user may not enter" in checked
    assert ("may not reach its interpreter" in listed, "gone" in checked + listed) == (True, False)
