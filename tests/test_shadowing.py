"""The user's files in the way of real torch."""

import sys

import pytest

from tests.support import TORCH_PYTHON, check, run


def cause(folder, **options):
    return check(TORCH_PYTHON, device="cpu", cwd=folder, timeout=90, **options).findings[0]


@pytest.mark.rig
@pytest.mark.parametrize("name", ["json", "random", "types"])
def test_a_standard_module_is_hidden(name, tmp_path):
    (tmp_path / f"{name}.py").write_text("mine = 1\n")
    finding = cause(tmp_path)
    assert (finding.code, finding.confidence) == ("stdlib_shadowed", "confirmed")
    assert f"{name}.py" in finding._local.summary


@pytest.mark.rig
def test_the_users_torch_py_is_named_and_never_run(tmp_path):
    (tmp_path / "torch.py").write_text("open('ran', 'w')\n")
    finding = cause(tmp_path)
    assert (finding.code, finding.confidence) == ("torch_shadowed", "confirmed")
    assert "imports from another folder" in finding.summary
    assert not (tmp_path / "ran").exists()


def test_a_torch_folder_of_the_users(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    assert cause(tmp_path).code == "torch_shadowed"


@pytest.mark.rig
def test_a_package_hidden_through_pythonpath(tmp_path):
    for folder in ("harmless", "old"):
        (tmp_path / folder).mkdir()
    (tmp_path / "old/typing_extensions.py").touch()
    finding = cause(tmp_path, env={"PYTHONPATH": f"{tmp_path}/harmless:{tmp_path}/old"})
    assert (finding.code, finding.confidence) == ("library_shadowed", "confirmed")
    assert f"once {tmp_path}/old is off PYTHONPATH" in finding._local.summary


def test_files_that_torch_never_imports_are_no_fault(tmp_path):
    (tmp_path / "torch").mkdir()  # A folder without __init__.py loses to the real package.
    (tmp_path / "turtle.py").write_text("raise SystemExit\n")
    report = check(TORCH_PYTHON, device="cpu", cwd=tmp_path)
    assert (report.code, report.findings) == ("cpu_ok", ())


@pytest.mark.rig
def test_the_user_site_is_proved(make_venv, tmp_path):
    folder = make_venv("env", "--system-site-packages")
    site = "lib/python{}.{}/site-packages".format(*sys.version_info)
    (tmp_path / "user" / site).mkdir(parents=True)
    (tmp_path / "user" / site / "typing_extensions.py").touch()
    # A last finder stands for packages that come after the user site, as in conda.
    real = TORCH_PYTHON.replace("bin/python", site)
    (folder / site / "late.pth").write_text(
        f"import sys; sys.meta_path.append(type('F', (), {{'find_spec': lambda s, n, p, t=None: "
        f"sys.modules['_frozen_importlib_external'].PathFinder.find_spec(n, p or [{real!r}])}})())\n"
    )
    env = {"PYTHONUSERBASE": str(tmp_path / "user")}
    finding = check(folder, device="cpu", env=env, timeout=90).findings[0]
    assert (finding.code, finding.fix) == ("library_shadowed", "export PYTHONNOUSERSITE=1")


def test_kernodeck_itself_survives_that_folder(tmp_path):
    for name in ("json", "random", "click"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(99)\n")
    assert run("--python", sys.executable, cwd=tmp_path).returncode == 4
