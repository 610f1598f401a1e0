"""Each real package manager runs the fix, as printed and through `kernodeck fix`.

Afterwards the check must pass, no unrelated package may have changed, and the tool's next sync
must keep it so. The packages come from fixtures/package_index.py, on loopback.
"""

import glob
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from unittest import mock

import psutil
import pytest
import tomlkit

from fixtures import managers, package_index, simgpu
from kernodeck._check.build_report import diagnose
from kernodeck._commands.fix.dialogue import Dialogue
from kernodeck._commands.fix.mend import Mender
from kernodeck._fix.packages import Difference, differences, installed
from kernodeck._fix.search.goals import Check
from kernodeck._model.facts import Gpu, PciGpu
from kernodeck._model.plan import Plan, Target
from kernodeck._model.text import local
from kernodeck._packages.managers import Manager
from kernodeck._terminal.output import Terminal
from tests.fix import releases
from tests.fix.support import files_of
from tests.support import KERNODECK, check, eventually, script, simulator, valid

pytestmark = [
    pytest.mark.rig,
    simulator,
    pytest.mark.skipif(not managers.STAMP.exists(), reason="run python -m fixtures.managers"),
]
# pixi drops the conda packages that only conda's torch needed, and takes them from PyPI.
RELATED = re.compile(r"(py)?torch|triton|nvidia-|pip$|(sympy|typing_extensions) \(conda\)")
PACKAGES = "torch torchvision requests"
VENV = "{python} -m venv --without-pip .venv && uv pip install -q"
PROJECT = """\
[project]
name = "app"
version = "1"
requires-python = "=={version}.*"
dependencies = ["torch", "torchvision", "requests>=2"]  # A comment that must stay.
"""
WITH_AN_EXTRA = PROJECT.replace(
    'dependencies = ["torch"', '\n[project.optional-dependencies]\ngpu = ["torch==2.14.1"'
)
IN_A_GROUP = PROJECT.replace("dependencies =", "\n[dependency-groups]\nml =")
POETRY = """
[tool.poetry]
package-mode = false

[[tool.poetry.source]]
name = "mirror"
url = "{url}/pypi"
priority = "primary"
"""
PIXI = """\
[workspace]
channels = ["{url}/channel"]
platforms = ["linux-64"]
conda-pypi-map = {{}}

[pypi-options]
index-url = "{url}/pypi"

[dependencies]
python = "*"

[environments]
dev = ["dev"]

[feature.dev.pypi-dependencies]
requests = ">=2"  # A comment that must stay.
"""
DEBIANS_VENV = glob.glob("/usr/lib/python3*/ensurepip/__init__.py")
CONDA = "create -qy -p ./env python pip pytorch && env/bin/python -m pip install requests"


class Tool(NamedTuple):
    set_up: str
    sync: str  # What its user runs next.
    prefix: str = ".venv"
    manifest: tuple[str, str] | None = None


TOOLS = {
    "pip 23.0": Tool(
        f"{VENV} pip==23.0.1 && .venv/bin/python -m pip install {PACKAGES}",
        f".venv/bin/python -m pip install {PACKAGES}",
    ),
    "pip": Tool(
        f"{VENV} pip && .venv/bin/python -m pip install {PACKAGES}",
        f".venv/bin/python -m pip install {PACKAGES}",
    ),
    "uv": Tool("uv venv -p {python} && uv pip install " + PACKAGES, f"uv pip install {PACKAGES}"),
    "uv project": Tool(
        "uv sync -p {python} && uv pip install by-hand",
        "uv sync && uv pip install by-hand",
        manifest=("pyproject.toml", PROJECT),
    ),
    "uv project with an extra": Tool(
        "uv sync -p {python} --extra gpu",
        "uv sync --extra gpu",
        manifest=("pyproject.toml", WITH_AN_EXTRA),
    ),
    "poetry": Tool("poetry install", "poetry sync", manifest=("pyproject.toml", PROJECT + POETRY)),
    "pixi": Tool(
        "pixi install -e dev",
        "pixi install -e dev",
        ".pixi/envs/dev",
        ("pixi.toml", PIXI + 'torch = "*"\ntorchvision = "*"\n'),
    ),
    "pixi with conda's torch": Tool(
        "pixi install -e dev",
        "pixi install -e dev",
        ".pixi/envs/dev",
        ("pixi.toml", PIXI + '\n[feature.dev.dependencies]\npytorch = "*"\n'),
    ),
    "conda": Tool(f"conda {CONDA}", "conda install -qy -p ./env pip", "env"),
    "micromamba": Tool(f"micromamba {CONDA}", "micromamba install -qy -p ./env pip", "env"),
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    root = tmp_path_factory.mktemp("index")
    pips = sorted(managers.WHEELS.glob("pip-*.whl"))
    releases.add_to(root / "pypi")
    package_index.publish(root, pips)
    package_index.publish_channel(root / "channel", pips[-1])
    with package_index.serving(root) as address:
        yield address


class Project:
    def __init__(self, name, url, home):
        self.tool, self.home, self.folder = TOOLS[name], home, home / "my-project"
        self.prefix = self.folder / self.tool.prefix
        tools = (
            os.path.dirname(sys.executable),
            managers.BIN,
            os.path.dirname(shutil.which("micromamba")),
        )
        self.machine = simgpu.variables("healthy", CC="6.1")
        self.env = {
            **self.machine,
            "PATH": os.pathsep.join([*map(str, tools), os.defpath]),
            "HOME": str(home),
            "SHELL": "/bin/sh",
            "KERNODECK_TORCH_INDEX": f"{url}/whl",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/pypi",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_COMPILE": "0",
            "UV_DEFAULT_INDEX": f"{url}/pypi",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_LINK_MODE": "copy",  # As when the cache is on another disk.
            "POETRY_VIRTUALENVS_IN_PROJECT": "true",
            "POETRY_KEYRING_ENABLED": "false",
            "CONDA_PKGS_DIRS": str(home / "pkgs"),
            "CONDARC": str(home / "condarc"),
            "MAMBA_ROOT_PREFIX": str(home / "mamba"),
        }
        channels = f"channels: [{url}/channel] #!final\nnotify_outdated_conda: false\n"
        (home / "condarc").write_text(
            channels + "number_channel_notices: 0\nregister_envs: false\n"
        )
        self.folder.mkdir()
        if self.tool.manifest:
            self.manifest = self.folder / self.tool.manifest[0]
            self.manifest.write_text(
                self.tool.manifest[1].format(url=url, version=package_index.PYTHON)
            )
        self.shell(self.tool.set_up.format(python=sys._base_executable), self.folder)
        self.site = self.prefix / package_index.SITE

    def shell(self, command, cwd=None):
        options = {"cwd": cwd or self.home, "env": self.env, "input": b"y\n", "timeout": 300}
        subprocess.run(["sh", "-c", command], check=True, **options)

    def check(self, device):
        variables = {**self.machine, "KERNODECK_TORCH_INDEX": self.env["KERNODECK_TORCH_INDEX"]}
        return check(self.prefix, device=device, env=variables, timeout=120)

    def fix(self, *options, timeout=("--timeout=120",)):
        command = [KERNODECK, "fix", "--python", self.prefix, *timeout, "--yes", "--json"]
        more = {"cwd": self.home, "env": self.env, "stdout": subprocess.PIPE, "timeout": 600}
        return valid(json.loads(subprocess.run([*command, *options], **more).stdout), "fix")

    def follow(self, finding):
        """Do as the printed next step says, reading nothing but its text."""
        step = finding._local.next_step
        settings = re.findall(r"([\w-]+) = (\{.*?\})", step)
        lines = "".join(f"{name} = {value}\n" for name, value in settings)
        if "[[tool.uv.index]]" in step:
            index = "\n".join(re.findall(r'(?:name|url) = "[^"]+"|explicit = true', step))
            with self.manifest.open("a") as file:
                file.write(f"[[tool.uv.index]]\n{index}\n[tool.uv.sources]\n{lines}")
        elif "pixi's manifest" in step:
            text = re.sub(r"(?m)^(py)?torch\w* = .*\n", "", self.manifest.read_text())
            table = "[feature.dev.pypi-dependencies]\n"
            self.manifest.write_text(text.replace(table, table + lines))
        self.shell(finding._local.command)

    def assert_mended(self, before, device):
        changed = [d.name for d in differences(before, installed(str(self.prefix)))]
        assert [name for name in changed if not RELATED.match(name)] == []
        for _ in range(2):
            report = self.check(device)
            assert (report.code, report.findings) == ("cpu_ok" if device == "cpu" else "ok", ())
            self.shell(self.tool.sync, self.folder)
        if self.tool.manifest:
            assert "# A comment that must stay." in self.manifest.read_text()


@pytest.mark.parametrize("name", TOOLS)
def test_another_build_by_fix_and_its_undo_then_as_printed(name, url, tmp_path):
    """A GTX 1080 needs CUDA 12, and has the build for CUDA 13, or conda's for the CPU."""
    project = Project(name, url, tmp_path)
    before, files = installed(str(project.prefix)), files_of(project.folder)
    finding = project.check("cuda").findings[0]
    assert "2.14.1+cu126" in finding.fix + finding.next_step

    result = project.fix("--device=cuda")
    assert (result["outcome"], result["exit_code"]) == ("fixed", 0)
    project.assert_mended(before, "cuda")
    assert project.fix("--device=cuda", "--undo")["after"]["code"] == finding.code
    assert files_of(project.folder) == files

    project.follow(finding)
    project.assert_mended(before, "cuda")
    assert not (project.folder / ".pixi/envs/default").exists()


@pytest.mark.parametrize("name", ["pip", "uv"])
def test_a_missing_torch_comes_with_the_projects_requirements(name, url, tmp_path):
    project = Project(name, url, tmp_path)
    project.shell(f"uv pip uninstall {PACKAGES}", project.folder)
    (project.folder / "requirements.txt").write_text("torch==2.14.1\ntorchvision\nrequests\n")
    assert project.fix("--device=cuda")["outcome"] == "fixed"
    assert list(project.site.glob("requests-*"))
    assert project.check("cuda").findings == ()


ADD = {
    "pip": ".venv/bin/python -m pip install",
    "uv project": "uv add",
    "poetry": "poetry add",
    "pixi": "pixi add --pypi",
    "conda": "env/bin/python -m pip install",
}


@pytest.mark.parametrize("name", ADD)
def test_the_search_mends_a_program_through_each_tool(name, url, tmp_path):
    project = Project(name, url, tmp_path)
    project.shell(f"{ADD[name]} legacy && {project.tool.sync}", project.folder)
    (app := project.folder / "app.py").write_text("import legacy")
    before, files = installed(str(project.prefix)), files_of(project.folder)
    assert project.fix("--", app, timeout=())["outcome"] == "fixed"
    assert differences(before, installed(str(project.prefix))) == [Difference("hub", "2.6", "1.1")]
    assert project.fix("--undo", "--quick")["outcome"] == "undone"
    assert files_of(project.folder) == files
    project.fix("--", app, timeout=())
    project.shell(f"{project.tool.sync} && {project.prefix}/bin/python app.py", project.folder)


def test_the_search_says_that_it_leaves_condas_packages_alone(url, tmp_path, capfd):
    project = Project("conda", url, tmp_path)
    (project.site / "sympy-1.14.0.dist-info/INSTALLER").write_text("conda")
    (app := project.folder / "app.py").write_text("from sympy import gone")
    assert project.fix("--", app, timeout=())["outcome"] == "refused"
    assert "sympy stays: conda installed it" in capfd.readouterr().err


def send_elsewhere(name, project, other):
    """Give the tool each setting that it has for choosing an environment."""
    env = project.env
    env |= {"VIRTUAL_ENV": str(other), "CONDA_PREFIX": str(other), "CONDA_DEFAULT_ENV": "base"}
    env |= {"PIP_PYTHON": str(other / "bin/python"), "PIXI_ENVIRONMENT_NAME": "default"}
    env |= {"UV_PROJECT_ENVIRONMENT": str(other), "UV_MANAGED_PYTHON": "1"}
    (project.home / "pip.conf").write_text(f"[install]\ntarget = {other}\nroot = {other}\n")
    env["PIP_CONFIG_FILE"] = str(project.home / "pip.conf")
    if name == "poetry":
        env |= {"POETRY_VIRTUALENVS_IN_PROJECT": "false", "POETRY_VIRTUALENVS_PATH": str(other)}
        project.prefix.rename(project.home / "away")
        project.shell(f"poetry env use {sys._base_executable}", project.folder)
        (project.home / "away").rename(project.prefix)
    if name == "micromamba":
        env["MAMBA_TARGET_PREFIX"] = str(other)


@pytest.mark.parametrize(
    "name", ["pip 23.0", "pip", "uv project", "poetry", "pixi", "conda", "micromamba"]
)
def test_no_setting_sends_the_tool_to_another_environment(name, url, tmp_path, make_venv):
    project, other = Project(name, url, tmp_path), make_venv("other")
    send_elsewhere(name, project, other)
    ours, theirs = files_of(project.folder), files_of(other)
    assert project.fix("--device=cuda")["outcome"] == "fixed"
    assert files_of(other) == theirs
    undone = project.fix("--device=cuda", "--undo", "--details")["changes"][0]["undo"]
    assert (undone["identical"], files_of(project.folder)) == (True, ours)
    manifests = ("pyproject.toml", "pixi.toml", ".lock")
    assert [path for path in undone["moved_aside"] if not path.endswith(manifests)] == []


def test_a_pixi_that_now_keeps_its_environments_elsewhere_is_not_run(url, tmp_path):
    project, other = Project("pixi", url, tmp_path), tmp_path / "detached"
    project.shell(f"pixi config set --global detached-environments {other}")
    files = files_of(project.folder)
    assert project.fix("--device=cuda")["outcome"] == "refused"
    assert (files_of(project.folder), list(other.rglob("torch"))) == (files, [])


def test_a_later_conda_package_stays(url, tmp_path):
    """conda's Python is also reached through a link, as lib/python3.1."""
    project = Project("conda", url, tmp_path)
    (project.prefix / "lib/python3.1").symlink_to(f"python{package_index.PYTHON}")
    assert project.fix("--device=cuda")["outcome"] == "fixed"
    project.shell("conda install -qy -p ./env later", project.folder)
    undone = project.fix("--device=cuda", "--undo", "--details")["changes"][0]["undo"]
    assert [os.path.basename(path) for path in undone["moved_aside"]] == ["history"]
    project.shell(f"{project.prefix}/bin/python -c 'import later, torch'")
    assert not (project.site / package_index.NCCL).exists()


@pytest.mark.parametrize("name", ["uv project", "poetry", "pixi"])
def test_a_project_gets_the_triton_that_only_pytorchs_index_has(name, url, tmp_path):
    """These GPUs cannot be simulated, so they are added to what the check found."""
    project = Project(name, url, tmp_path)
    before = installed(str(project.prefix))

    def check_with(device, **host):
        evidence = project.check(device)._evidence
        return diagnose(replace(evidence, host=replace(evidence.host, **host)))

    radeon = partial(check_with, "rocm", amd_gpus=(Gpu(gfx="gfx1100"),))
    with mock.patch.dict(os.environ, project.env, clear=True):
        dialogue = Dialogue(Terminal(), threading.Event(), yes=True, dry=False)
        goal = Check(
            Target(str(project.prefix)),
            Plan("rocm", timeout=120),
            dialogue.cancel,
            lambda _: radeon(),
        )
        assert Mender(goal, dialogue).run().outcome == "fixed"
    project.assert_mended(before, "rocm")
    assert (project.site / "triton/__init__.py").read_text() == "# triton-rocm"

    project.fix("--undo")
    project.follow(check_with("xpu", pci=(PciGpu(vendor="intel", device=0xE20B),)).findings[0])
    project.assert_mended(before, "xpu")
    assert (project.site / "triton/__init__.py").read_text() == "# triton-xpu"


@pytest.mark.parametrize("name", ["pip", "uv", "uv project", "poetry", "pixi"])
def test_a_deleted_library_comes_back(name, url, tmp_path):
    project = Project(name, url, tmp_path)
    before = installed(str(project.prefix))
    (project.site / package_index.NCCL).unlink()
    finding = project.check("cpu").findings[0]
    assert finding.code == "library_missing"
    assert project.fix("--device=cpu")["outcome"] == "fixed"
    assert project.fix("--device=cpu", "--undo")["after"]["code"] == "library_missing"
    project.follow(finding)
    project.assert_mended(before, "cpu")


# micromamba 2.9 cannot reinstall a package from a channel at an address of its own, as this one is.
@pytest.mark.parametrize("name", ["uv", "uv project", "poetry", "pixi", "conda"])
def test_one_package_is_reinstalled_or_changed(name, url, tmp_path):
    project = Project(name, url, tmp_path)
    before, manager = installed(str(project.prefix)), Manager(project.check("cpu")._evidence)
    (project.site / "sympy/core.py").unlink()
    project.shell(local(manager.install("sympy==1.14.0", again=True).command))
    assert (project.site / "sympy/core.py").exists()
    project.shell(local(manager.install("requests<2.30").command))
    assert differences(before, installed(str(project.prefix))) == [
        Difference("requests", "2.32.5", "2.28.1")
    ]
    assert not (project.folder / ".pixi/envs/default").exists()


@pytest.mark.parametrize("name", ["uv project with an extra", "poetry", "pixi"])
def test_a_locked_package_comes_back_from_the_projects_own_index(name, url, tmp_path):
    """The project stays as it is, and only its settings name the index."""
    project = Project(name, url, tmp_path)
    (project.folder / "uv.toml").write_text(f'index-url = "{project.env.pop("UV_DEFAULT_INDEX")}"')
    (tmp_path / "uv.toml").write_text(f'index-url = "{url}/nothing"')
    project.env["PIP_INDEX_URL"] = f"{url}/nothing"
    before, manifest = installed(str(project.prefix)), project.manifest.read_text()
    for lost in ("sympy", "sympy*"):
        project.shell(f"rm -r {project.site}/{lost}")
        assert project.fix("--device=cpu")["outcome"] == "fixed"
    assert differences(before, installed(str(project.prefix))) == []
    assert project.manifest.read_text() == manifest


@pytest.mark.parametrize("name", ["uv project with an extra", "poetry", "pixi"])
def test_a_lost_torch_comes_back_as_the_project_chose_it(name, url, tmp_path):
    """With the files alone, with the metadata too, and then with one NVIDIA wheel uninstalled."""
    project = Project(name, url, tmp_path)
    before, manifest = installed(str(project.prefix)), project.manifest.read_text()
    for lost in ("torch", "torch torch-*", "nvidia*"):
        project.shell(f"rm -r {lost}", project.site)
        result = project.fix("--device=cpu")
        assert (result["outcome"], len(result["changes"])) == ("fixed", 1)
    assert "--force-reinstall" not in result["changes"][0]["command"]
    assert differences(before, installed(str(project.prefix))) == []
    assert project.manifest.read_text() == manifest


@pytest.mark.parametrize(("name", "sync"), [("uv project", "--group ml"), ("poetry", "")])
def test_a_new_pin_goes_to_the_group_that_has_torch(name, sync, url, tmp_path, monkeypatch):
    tool = TOOLS[name]
    manifest = ("pyproject.toml", tool.manifest[1].replace(PROJECT, IN_A_GROUP))
    set_up = tool.set_up.replace("uv sync", f"uv sync {sync}")
    monkeypatch.setitem(TOOLS, name, tool._replace(set_up=set_up, manifest=manifest))
    project = Project(name, url, tmp_path)
    assert project.fix("--device=cuda")["outcome"] == "fixed"
    settings = tomlkit.parse(project.manifest.read_text())
    assert not settings["project"].get("dependencies")
    assert "2.14.1+cu126" in settings["dependency-groups"]["ml"][0]


def test_a_projects_mirror_of_pytorchs_index_is_found_in_its_lock_file(url, tmp_path):
    project = Project("poetry", url, tmp_path)
    project.shell(f"poetry source add --priority=explicit own {url}/whl/cpu", project.folder)
    project.shell("poetry add --source own torch==2.14.1+cpu", project.folder)
    report = check(project.prefix, device="cuda", env=project.machine, timeout=120)
    assert f"{url}/whl/cu126" in report.findings[0]._local.command


def test_pip_23_0_installs_torch_where_there_is_none(url, tmp_path):
    project = Project("pip 23.0", url, tmp_path)
    project.shell(f"{project.prefix}/bin/python -m pip uninstall -y torch typing_extensions")
    finding = project.check("cpu").findings[0]
    with pytest.raises(subprocess.CalledProcessError):  # The trap is set: this pip alone fails.
        project.shell(finding._local.command.split(" && ")[-1])
    project.follow(finding)
    assert project.check("cpu").code == "cpu_ok"


def test_a_new_environment_without_pip_gets_torch(url, tmp_path, monkeypatch):
    monkeypatch.setitem(TOOLS, "pip", Tool("{python} -m venv --without-pip .venv", ""))
    project = Project("pip", url, tmp_path)
    result = project.fix("--device=cuda")
    assert (result["before"]["code"], result["after"]["code"]) == ("torch_missing", "ok")


@pytest.mark.skipif(not DEBIANS_VENV, reason="this needs Debian's python3-venv")
def test_the_systems_python_gets_a_new_environment_as_printed(url, tmp_path):
    project = Project("uv", url, tmp_path)
    project.prefix = "/usr/bin/python3"
    finding = project.check("cpu").findings[0]
    assert finding.fix.startswith("python -m venv")
    project.follow(finding)
    project.prefix = tmp_path / "torch-env"
    assert project.check("cpu").code == "cpu_ok"


def test_going_back_to_a_cuda_whose_files_another_has_overwritten(url, tmp_path):
    project = Project("pip", url, tmp_path)
    pip = f"{project.prefix}/bin/python -m pip install"
    project.shell(f"{pip} --index-url {url}/whl/cu126 nvidia-nccl-cu12")
    project.shell(f"{pip} --force-reinstall nvidia-nccl-cu13")
    assert project.fix("--device=cuda")["after"]["code"] == "ok"


@pytest.mark.parametrize("name", ["pip", "uv project", "poetry", "pixi", "micromamba"])
def test_an_index_without_the_build_changes_nothing(name, url, tmp_path):
    project = Project(name, url, tmp_path)
    project.env["KERNODECK_TORCH_INDEX"] = f"{url}/nothing"
    files = files_of(project.folder)
    result = project.fix("--device=cuda")
    assert (result["outcome"], result["exit_code"]) == ("failed", 5)
    assert files_of(project.folder) == files


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_real_installer_is_stopped_after_it_has_removed_the_old_libraries(number, tmp_path):
    """The whole process group gets the signal, as from a terminal or a scheduler."""
    index = tmp_path / "index"
    package_index.publish(index)
    # The trial is done by kernodeck's own uv. For the project's, this download never ends.
    (tools := tmp_path / "tools").mkdir()
    stall = f"find {index} -type f -name 'nvidia_nccl_cu12-*.whl' -delete -exec mkfifo {{}} ';'"
    script(tools / "uv", f'{stall}\nexec {os.path.dirname(sys.executable)}/uv --no-cache "$@"')
    with package_index.serving(index) as url:
        project = Project("uv project", url, tmp_path)
        project.env["PATH"] = f"{tools}{os.pathsep}{project.env['PATH']}"
        files = files_of(project.folder)
        command = [KERNODECK, "fix", "--python", project.prefix, "--timeout=120", "--yes"]
        process = psutil.Popen(command, env=project.env, start_new_session=True)
        removed = eventually(lambda: not (project.site / package_index.NCCL).exists(), 200)
        os.killpg(process.pid, number)
        assert (removed, process.wait(60)) == (True, -9 if number == signal.SIGKILL else 130)
    if number == signal.SIGKILL:
        assert project.fix()["outcome"] == "refused"
        assert project.fix("--undo")["outcome"] == "undone"
    assert files_of(project.folder) == files
