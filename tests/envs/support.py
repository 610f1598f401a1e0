"""What the tests of `envs` share."""

import json
import sys
from pathlib import Path

from tests.support import FAKE_TORCH, run, valid

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)


def with_torch(folder, backend="cpu", first=""):
    source = Path(FAKE_TORCH, "torch/__init__.py").read_text()
    (folder / SITE / "torch").mkdir()
    (folder / SITE / "torch/__init__.py").write_text(
        f"{first}\n" + source.replace('_BACKEND", "cpu"', f'_BACKEND", "{backend}"')
    )
    cuda = "cuda = '13.0'" if backend == "cuda" else ""
    (folder / SITE / "torch/version.py").write_text(f"__version__ = '2.14.1'\n{cuda}")
    return folder


def kernel(data_folder, name, content):
    (data_folder / "kernels" / name).mkdir(parents=True)
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (data_folder / "kernels" / name / "kernel.json").write_bytes(data)


def batch(*arguments, **options):
    result = run(*arguments, "--json", **options)
    data = valid(json.loads(result.stdout), "batch")
    assert (result.returncode, result.stderr) == (data["exit_code"], "")
    return data


def verdicts(data):
    return {report["name"]: valid(report)["code"] for report in data["reports"]}
