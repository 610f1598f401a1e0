import sys
from pathlib import Path

import pytest

from tests.support import FAKE_TORCH, check, fake

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)


@pytest.fixture
def environment(make_venv, tmp_path):
    """The stand-in torch, with metadata as an installer writes it. The project is `tmp_path`."""
    folder = make_venv()
    site = folder / SITE
    (site / "torch").symlink_to(Path(FAKE_TORCH, "torch"))

    def install(name, version, *requires, files=None, source="", installer="pip"):
        info = site / f"{name}-{version}.dist-info"
        info.mkdir()
        lines = "".join(f"Requires-Dist: {line}\n" for line in requires)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{lines}\nText\n")
        (info / "INSTALLER").write_text(installer)
        (info / "RECORD").write_text(
            "".join(f"{file},,\n" for file in files or [f"{name}/__init__.py"])
        )
        if name != "torch" and not files:
            (site / name).mkdir()
            (site / name / "__init__.py").write_text(source)

    def findings(imports=(), **points):
        env = {**fake(**points), "PYTHONPATH": ""}
        report = check(folder, device="cpu", env=env, imports=imports, cwd=tmp_path)
        return report, [(f.code, f.severity) for f in report.findings]

    return install, findings, site
