"""Which line of which file has to change, so that a fix lasts."""

from pathlib import Path

import pytest

from kernodeck._commands.fix import render_search
from kernodeck._fix.search import project
from kernodeck._fix.search.inventory import Inventory
from kernodeck._formats.text import Style
from kernodeck._model.facts import Python

PYTHON = Python(version="3.11.7", system="Linux")


@pytest.fixture
def advice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def for_files(files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        found = project.find(str(tmp_path / ".venv"), PYTHON)
        said = render_search.lasting(["hub==1.1"], found, Style(width=1000))
        return " ".join(said.replace(f"{tmp_path}/", "").split()).partition("put this into ")[2]

    return for_files


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"requirements.txt": "hub\n-r parts/base.txt", "parts/base.txt": "hub[fast]>=2"},
            "parts/base.txt: hub[fast]==1.1 # In place of hub[fast]>=2",
        ),
        (
            {"requirements.txt": "-c limits.txt\nmodel", "limits.txt": "Hub==2.6"},
            "limits.txt: hub==1.1 # In place of Hub==2.6",
        ),
        (
            {"requirements.txt": "-e .", "pyproject.toml": '[project]\ndependencies = ["hub>=2"]'},
            'the dependencies of pyproject.toml: "hub==1.1", # In place of hub>=2',
        ),
        (
            {"requirements.txt": "hub==2.6 \\\n  --hash=sha256:00"},
            "the file that requirements.txt is compiled from, and compile that again for its "
            "hashes: hub==1.1 # In place of hub==2.6",
        ),
        ({"requirements.txt": "model"}, "requirements.txt: hub==1.1"),
    ],
    ids=["included", "a constraint", "only the project itself", "hashes", "not there yet"],
)
def test_it_names_the_line_that_stands_in_the_way(advice, files, expected):
    assert advice(files) == expected


@pytest.mark.parametrize(("size", "is_quick"), [(40_000, True), (4_000_000, False)])
def test_only_a_small_extension_is_built_from_its_source(tmp_path, size, is_quick):
    metadata = tmp_path / "lib/python3.11/site-packages/fast-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: fast\nVersion: 1.0\n")
    (metadata / "RECORD").write_text(f"fast/_c.cpython-311-x86_64-linux-gnu.so,sha256=x,{size}\n")
    assert Inventory(str(tmp_path), PYTHON).is_quick_to_build("fast") is is_quick
