import pytest
import tomlkit

from kernodeck._commands.fix.render import proposal
from kernodeck._fix.manifests import rewritten
from kernodeck._fix.packages import Difference
from kernodeck._fix.snapshot import Unusable
from kernodeck._formats.text import Style
from kernodeck._gpu import tables
from kernodeck._model.change import ManifestEdit
from kernodeck._model.facts import Environment
from kernodeck._packages.managers import Manager
from kernodeck._packages.wheels import Wheel
from tests.diagnose.recorded import evidence
from tests.snapshots import steady

EDIT = ManifestEdit({"torch": "==2+cu126", "torchvision": "==1+cu126"}, "pytorch-cu126", "URL")
INDEX = {"name": "pytorch-cu126", "url": "URL", "explicit": True}
TORCH, VISION = ({"version": version, "index": "URL"} for version in EDIT.packages.values())


def edited(folder, text, manager="uv-project", name="pyproject.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    environment = Environment(manager=manager, project=str(folder), pixi_environment="gpu")
    return rewritten(environment, EDIT).after


@pytest.mark.parametrize(
    "text",
    [
        "",
        '[tool.ruff]\nx = 1\n[project]\nname = "a"\n[tool.uv]\nmanaged = true',
        '[tool.uv]\nindex = [{ name = "own", url = "u" }]\nsources = { Torch = { index = "own" } }\n',
        '[[tool.uv.index]]\nname = "own"\nurl = "u"\n[x]\n[tool.uv.sources]\ntorch = [{ index = "own" }]\n',
    ],
)
def test_uv_gets_an_explicit_index_however_its_tables_are_written(text, tmp_path):
    uv = tomlkit.parse(edited(tmp_path, text)).unwrap()["tool"]["uv"]
    assert uv["index"][-1] == INDEX
    assert len(uv["index"]) == 1 + text.count('"u"')
    assert list(uv["sources"].values()) == [{"index": "pytorch-cu126"}] * 2


def test_comments_and_windows_line_ends_stay(tmp_path):
    text = "\ufeff# Mine.\r\n[project]\r\nname = 'a'  # This too.\r\n"
    after = edited(tmp_path, text)
    assert after.startswith(text)
    assert after.count("\n") == after.count("\r\n")


def test_pixi_changes_only_the_checked_environment(tmp_path):
    text = """
[tool.pixi.environments]
gpu = { features = ["gpu"] }
[tool.pixi.feature.cpu.pypi-dependencies]
torch = "*"
[tool.pixi.feature.gpu.target.linux-64.pypi-dependencies]
torch = "*"
"""
    features = tomlkit.parse(edited(tmp_path, text, "pixi")).unwrap()["tool"]["pixi"]["feature"]
    assert features["cpu"] == {"pypi-dependencies": {"torch": "*"}}
    wanted = {"pypi-dependencies": {"torch": TORCH, "torchvision": VISION}}
    assert features["gpu"] == {"target": {"linux-64": wanted}}


@pytest.mark.parametrize(
    "text",
    ["[tool", "tool = 3", "[tool.uv]\nindex = 'a'", b"\xff\xfe", "[tool]\nuv.managed = true"],
)
def test_a_manifest_that_cannot_be_edited_is_named(text, tmp_path):
    with pytest.raises(Unusable, match=r"pyproject\.toml"):
        edited(tmp_path, text)


@pytest.mark.parametrize("key", ["extra", "marker", "group"])
def test_a_project_with_an_index_for_each_case_is_not_flattened(key, tmp_path):
    with pytest.raises(Unusable, match="chooses the index of torch"):
        edited(tmp_path, f'[tool.uv.sources]\ntorch = [{{ index = "own", {key} = "a" }}]\n')


def test_the_text_of_a_projects_new_build(tmp_path, snapshot):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"\n')
    packages = {"torch": "2.14.1", "torchvision": "0.29.1", "triton": "3.8.0"}
    facts = {"manager": "uv-project", "project": str(tmp_path), "packages": packages}
    found = evidence("build", environment=facts, python={"executable": f"{tmp_path}/.venv/python"})
    wheel = Wheel(tables.release("2.14.1"), "cu126", "12.6")
    change = Manager(found).install_wheel(wheel, ["torchvision"])
    changed = [Difference("torch", "2.14.1", "2.14.1+cu126"), Difference("triton", "3.8.0", None)]
    rewrite, style = rewritten(found.environment, change.edit), Style(None, False, True)
    shown = proposal("driver_too_old", change, changed, [rewrite.path], rewrite, style)
    assert steady(shown, tmp_path) == snapshot
