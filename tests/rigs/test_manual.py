"""The manual's commands and its example of the API run, on the simulator."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures import simgpu
from tests.support import (
    ROOT,
    TORCH_PYTHON,
    fake,
    run,
    simulator,
    skip_if_it_needs_an_absent_environment,
)

pytestmark = [pytest.mark.rig, simulator]
PAGES = [ROOT / "README.md", ROOT / "SKILL.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name
)
def test_the_commands(page, tmp_path):
    skip_if_it_needs_an_absent_environment(TORCH_PYTHON)
    (tmp_path / ".venv").symlink_to(Path(TORCH_PYTHON).parents[1])
    (tmp_path / "train.log").write_text("CUDA out of memory.\n")
    shutil.copytree(ROOT / "fixtures/programs", tmp_path, dirs_exist_ok=True)
    env = {
        **os.environ,
        # `burn` sizes its work by the GPU's memory, and the simulator does that work on the CPU.
        **simgpu.variables("healthy", MEM_MIB=48),
        "HOME": str(tmp_path),
        "XDG_RUNTIME_DIR": str(tmp_path),
    }
    env["PATH"] = f"{tmp_path}/.venv/bin:{Path(sys.executable).parent}:{os.defpath}"
    script = "".join(blocks(page, "sh"))
    result = subprocess.run(
        ["bash", "-exc", script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=400
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]


def test_the_options_in_the_skill():
    text = (ROOT / "SKILL.md").read_text(encoding="utf-8")
    commands = re.findall(r"`kernodeck ([a-z]*)([^`]*)`", text)
    assert len(commands) > 5
    for command, rest in commands:
        options = set(re.findall(r"--[a-z-]+", rest))
        assert options <= set(run(command or "check", "--help").stdout.split()), command


def test_the_api_example():
    (example,) = blocks(ROOT / "docs/api.md", "python")
    printed = subprocess.check_output(
        [sys.executable, "-c", example], env={**os.environ, **fake()}, text=True, timeout=120
    )
    assert printed.startswith("cpu_ok 196")
    assert "[out_of_memory]" in printed


def test_the_readme_shows_real_output():
    shown = blocks(ROOT / "README.md", "text")[0].replace(
        "/home/sam/app/.venv/bin/python", TORCH_PYTHON
    )
    real = run(
        "--python", TORCH_PYTHON, env={**simgpu.variables("old-driver"), "PYTHONUTF8": "1"}
    ).stdout
    assert real.splitlines()[3:] == shown.splitlines()[3:]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), file
