"""No setting sends real pip or uv to another place, and the user's index still applies."""

import os
import shutil

import pytest

from tests.fix.support import files_of


@pytest.fixture
def other(make_venv):
    return make_venv("other")


def assert_only_ours_is_fixed(real, other):
    ours, theirs = files_of(real.prefix), files_of(other)
    assert real.fix("--yes")["outcome"] == "fixed"
    assert files_of(other) == theirs
    assert (real.prefix / "bin/isympy").exists()
    assert real.fix("--undo", "--yes")["outcome"] == "undone"
    assert files_of(real.prefix) == ours


@pytest.mark.rig
@pytest.mark.parametrize(
    "variables",
    [
        {"PIP_PYTHON": "{}/bin/python"},
        {"PIP_python": "{}/bin/python", "PIP___PREFIX": "{}", "PIP_root": "{}"},
        {"PIP_target": "{}", "PIP_NO_USER": "1"},
    ],
    ids=" ".join,
)
def test_pips_variables(variables, real, other):
    real.env |= {name: value.format(other) for name, value in variables.items()}
    assert_only_ours_is_fixed(real, other)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("named.conf", "[install]\ntarget = {}"),
        ("system/pip/pip.conf", "prefix = {}"),
        (".config/pip/pip.conf", "python = {}/bin/python"),
        ("my env/pip.conf", "[install]\nroot = {0}\nuser = true\npython = {0}/bin/python"),
    ],
    ids=["PIP_CONFIG_FILE", "global", "user", "site"],
)
@pytest.mark.rig
def test_pips_files_give_the_index_and_not_the_place(file, settings, real, other):
    path = real.home / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"[global]\nindex-url = {real.env.pop('PIP_INDEX_URL')}\n{settings.format(other)}"
    )
    real.env |= {"XDG_CONFIG_DIRS": str(real.home / "system"), "PIP_CONFIG_FILE": str(path)}
    if file != "named.conf":
        del real.env["PIP_CONFIG_FILE"]
    assert_only_ours_is_fixed(real, other)


@pytest.mark.rig
def test_uvs_choice_of_a_python(real, other):
    real.use_uv()
    index = real.env.pop("UV_DEFAULT_INDEX")
    settings = f'[pip]\nindex-url = "{index}"\nsystem = true\npython = "{other}/bin/python"'
    (real.home / "uv.toml").write_text(settings)
    real.env |= {"UV_CONFIG_FILE": str(real.home / "uv.toml"), "UV_SYSTEM_PYTHON": "1"}
    real.env |= dict.fromkeys(("UV_PYTHON", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(other))
    assert_only_ours_is_fixed(real, other)


@pytest.mark.parametrize(
    ("file", "setting", "variable"),
    [
        ("named.toml", "[pip]\ntarget", ("UV_CONFIG_FILE", "named.toml")),
        (".config/uv/uv.toml", "[pip]\nprefix", None),
        ("system/uv/uv.toml", "[pip]\ntarget", ("XDG_CONFIG_DIRS", "system")),
        ("uv.toml", "pip.target", None),
        ("app/pyproject.toml", "[tool.uv.pip]\ntarget", ("UV_PROJECT", "app")),
    ],
)
def test_uvs_target_cannot_be_overruled_so_it_is_named(
    file, setting, variable, real, other, monkeypatch
):
    real.use_uv()
    monkeypatch.chdir(real.prefix)
    path = real.home / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{setting} = "{other}"')
    if variable:
        real.env[variable[0]] = str(real.home / variable[1])
    files = files_of(other)
    result = real.fix("--yes")
    assert (result["outcome"], files_of(other)) == ("refused", files)
    assert str(path) in result["said"]


@pytest.mark.parametrize("linked", ["sympy", "../../../bin"])
def test_a_folder_that_is_a_link_to_another_place(linked, real):
    inside, outside = (real.site / linked).resolve(), real.home / "checkout"
    shutil.move(inside, outside)
    os.symlink(outside, inside)
    files = files_of(outside)
    result = real.fix("--yes")
    assert (result["outcome"], files_of(outside)) == ("refused", files)
    assert str(outside) in result["said"]
