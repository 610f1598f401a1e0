"""The requirements that the search reads from a project's files."""

import pytest

from kernodeck._fix.search import project
from kernodeck._model.facts import Python

LINUX = Python(version="3.11.7", system="Linux")
LIST = """\
# A comment
--index-url https://example.invalid/simple
-r more.txt
Flask == 2.0.3  # Another
numpy<2 \\
    --hash=sha256:00
pywin32; sys_platform == "win32"
fork @ git+https://example.invalid/fork
./wheels/a-1-py3-none-any.whl
"""


def read(folder):
    found = project.find([str(folder)], LINUX).requirements
    return {name: str(requirement.specifier) for name, requirement in found.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_list(encoding, newline, tmp_path):
    (tmp_path / "requirements.txt").write_text(LIST, encoding, newline=newline)
    (tmp_path / "more.txt").write_text("typing_extensions\n-r requirements.txt\n")
    assert read(tmp_path) == {"flask": "==2.0.3", "numpy": "<2", "typing-extensions": ""}


@pytest.mark.parametrize(
    ("text", "expected"),
    [('[project]\ndependencies = ["a>=1"]', {"a": ">=1"}), ("project = 1", {}), ("[[", {})],
)
def test_a_manifest(text, expected, tmp_path):
    (tmp_path / "pyproject.toml").write_text(text)
    assert read(tmp_path) == expected
