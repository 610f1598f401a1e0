"""The torch that a project pins, against the machine."""

import json

import pytest

from probe_worker.stages import project
from tests.diagnose.recorded import driver, findings
from tests.support import check, watch

PINNED = ["torch==2.1.2", "torchvision==0.16.2", "pyyaml"]


def without_torch(lines, python="3.11.7", capability="8.6", file="/p/requirements.txt"):
    return findings(
        "package",
        python={"version": python, "executable": "/v/bin/python"},
        package={"found": False, "origin": None, "compiled": None},
        torch={"imported": False, "version": None, "cuda": None, "backend": None, "archs": []},
        libcuda=driver(capability=capability),
        requirements={"project": {"file": file, "requirements": lines}},
    )


def test_a_missing_torch_is_installed_as_the_project_asks():
    (found,) = without_torch(PINNED)
    build, rest = found._change.steps
    assert {"torch==2.1.2+cu121", "torchvision==0.16.2+cu121"} < set(build)
    assert rest[-3:] == ("torch==2.1.2+cu121", "-r", "/p/requirements.txt")
    assert "/p/" not in found.fix


@pytest.mark.parametrize(
    ("lines", "release"),
    [
        (["torchvision==0.20.1"], "2.5.1"),
        (["torch>=2.2,<2.8"], "2.7.1"),
        (["torch", "torch<2.8"], "2.7.1"),
        (["torch<2.8", "torch"], "2.7.1"),
        (["torch==1.13.1"], "1.13.1"),
        (["torch==2.3.1+cpu"], "2.3.1"),
        (["torch==2.3.1", "torchaudio==2.3.0"], "2.3.1"),
        (["torch", "xformers==0.0.27"], "2.3.1"),
        (["torch==2.6.0+cu118"], "2.6.0+cu118"),
        (["torch==2.0.1; sys_platform == 'darwin'", "torch==2.8.0; os_name == 'posix'"], "2.8.0"),
    ],
)
def test_which_release_its_lines_allow(lines, release):
    assert f"torch=={release}" in without_torch(lines)[0].fix


@pytest.mark.parametrize(
    ("lines", "machine", "obstacle", "nearest"),
    [
        (PINNED, {"python": "3.13.1"}, "Python 3.13", "torch==2.6.0 and torchvision==0.21.0"),
        (PINNED, {"capability": "12.0"}, "your Card (12.0)", "torch==2.7.1"),
        (["torch==1.7.1"], {}, "Python 3.11", "torch==2.0.1"),
        (["torch==2.8.0+cu126"], {"capability": "12.0"}, "your Card (12.0)", "torch==2.8.0+cu129"),
    ],
)
def test_a_pin_that_cannot_suit(lines, machine, obstacle, nearest):
    missing, warning = without_torch(lines, **machine)
    assert (missing.code, warning.code) == ("torch_missing", "no_matching_wheel")
    assert warning.summary.endswith(f"no build fits {obstacle}.")
    assert nearest in warning.next_step
    assert nearest.split()[0].partition("+")[0] in missing.fix
    assert "requirements.txt" not in missing.fix


@pytest.mark.parametrize("lines", [["torch"], ["torch==2.99.0"], ["torch==2.1.2+canary"], []])
def test_a_pin_that_suits_or_is_unknown_gets_no_warning(lines):
    (found,) = without_torch(lines)
    assert "canary" not in f"{found.summary} {found.fix}"


def test_a_working_torch_is_quiet_beside_another_pin(environment, tmp_path):
    (tmp_path / "requirements.txt").write_text("torch==2.13.0\n")
    assert environment[1]()[1] == []


def test_the_real_file_reaches_the_check_and_run(make_venv, tmp_path):
    (tmp_path / "requirements.txt").write_text("torch==2.10.0\ntqdm\nPyYAML==6.0.2\n")
    (tmp_path / "train.py").write_text("import yaml")
    python = make_venv()
    report = check(python, device="cpu", cwd=tmp_path)
    assert "torch==2.10.0" in report.findings[0].fix
    assert report.findings[0].fix.endswith("+cpu -r requirements.txt")
    assert tmp_path.name not in json.dumps(report.to_dict())
    found = watch("train.py", python=python, cwd=tmp_path)["findings"][0]
    assert found["fix"].endswith("install -r requirements.txt")


REQUIREMENTS = """\
--extra-index-url https://user:secret@example.org/simple
-r base.txt  # It includes this file in turn.
-e .
local-1.0-py3-none-any.whl
torch==2.1.2 \\
    --hash=sha256:00
git+https://example.org/x.git
private @ https://user:secret@example.org/p.whl
"""
PYPROJECT = """\
[project]
name = "app"
dependencies = [  # "not this"
  "torch==2.1.2", 'jax[cuda12] ; os_name == "posix"',
]
[tool.other]
dependencies = ["nor this"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_save_them(tmp_path, monkeypatch, encoding, newline):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding=encoding, newline=newline)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.prefix", str(tmp_path / ".venv"))
    save("pyproject.toml", PYPROJECT)
    assert project.read()["requirements"] == ["torch==2.1.2", 'jax[cuda12] ; os_name == "posix"']
    save("requirements.txt", REQUIREMENTS)
    save("base.txt", "-r requirements.txt\nnumpy >= 1.26, <2\n")
    assert project.read()["requirements"] == ["torch==2.1.2", "numpy >= 1.26, <2"]
