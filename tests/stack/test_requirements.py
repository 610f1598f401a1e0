"""What the default check finds before a program does: unmet requirements, variables and limits."""

import json

import pytest

from tests.support import TORCH_PYTHON, check, codes, fake, linux, run


def test_a_healthy_environment_stays_quiet(environment):
    install, findings, site = environment
    elsewhere = [
        'pyobjc; sys_platform == "darwin"',
        'optree; extra == "optree"',
        "nvidia-nccl-cu13==2",
    ]
    install("torch", "2.14.1", "sympy>=1.13", "jinja2", "not a requirement", *elsewhere)
    install("sympy", "1.14.0")
    install("torchvision", "0.29.1", "torch (==2.14.1+cu130)")
    (site / "jinja2").mkdir()  # As a system's package can be: there, but without metadata.
    assert findings()[1] == []


@pytest.mark.parametrize(
    ("sympy", "code", "words"),
    [
        (None, "package_missing", "install 'sympy>=1.13'"),
        ({"version": "1.9"}, "package_conflict", "install 'sympy>=1.13'"),
        ({"version": "1.14.0", "files": ["sympy/__init__.py"]}, "package_missing", "sympy==1.14.0"),
    ],
    ids=["uninstalled", "too old", "deleted"],
)
def test_a_requirement_of_torch_does_not_hold(environment, sympy, code, words):
    install, findings, _ = environment
    install("torch", "2.14.1", "sympy>=1.13")
    if sympy:
        install("sympy", sympy["version"], files=sympy.get("files"))
    report, found = findings()
    assert (report.code, found) == ("cpu_ok", [(code, "warning")])
    assert words in report.findings[0].fix


def test_what_a_requirement_needs_in_turn(environment):
    install, findings, _ = environment
    install("torch", "2.14.1", "sympy")
    install("sympy", "1.14.0", "mpmath")
    assert findings()[0].findings[0].fix.endswith("install mpmath")


def test_a_part_of_torch_is_deleted(environment):
    install, findings, _ = environment
    install("torch", "2.14.1", files=["torch/__init__.py", "torch/_dynamo/__init__.py"])
    report, found = findings()
    assert found == [("package_missing", "warning")]
    assert "Reinstall PyTorch" in report.findings[0].next_step


def test_a_companion_for_another_torch(environment):
    install, findings, _ = environment
    install("torch", "2.14.1")
    install("torchvision", "0.17.2", "torch (==2.2.2)")
    assert findings()[1] == [("extension_mismatch", "warning")]


def test_a_conflict_among_other_packages_gets_the_bounds_of_all(environment):
    install, findings, _ = environment
    install("transformers", "4.44.2", "huggingface-hub<1.0,>=0.23.2")
    install("datasets", "3.0.0", "huggingface_hub>=0.25")
    install("canary_app", "1.0", "huggingface-hub!=0.30.0")
    install("huggingface_hub", "2.8.0")
    report, found = findings()
    assert (report.code, found) == ("cpu_ok", [("package_conflict", "warning")])
    assert report.findings[0].fix.endswith("install 'huggingface-hub!=0.30.0,<1.0,>=0.25'")
    assert "canary" not in json.dumps(report.to_dict())


def test_of_two_that_are_behind_the_one_that_holds_the_other_back_is_updated(environment):
    install, findings, _ = environment
    install("tokenizers", "0.15.2", "huggingface-hub<1.0")
    install("transformers", "4.38.2", "huggingface-hub<1.0", "tokenizers<0.19")
    install("diffusers", "0.40.0", "huggingface-hub>=1.2")
    install("huggingface_hub", "2.8.0")
    assert findings()[0].findings[0].fix.endswith("install 'transformers>4.38.2'")


@pytest.mark.parametrize("hub", ["0.20.0", "2.8.0"])
def test_if_no_version_suits_both_the_one_behind_is_updated(environment, hub):
    install, findings, _ = environment
    install("transformers", "4.44.2", "huggingface-hub<1.0")
    install("datasets", "5.2.0", "huggingface-hub>=1.2")
    install("huggingface_hub", hub)
    assert findings()[0].findings[0].fix.endswith("install 'transformers>4.44.2'")


def test_what_is_no_conflict(environment):
    install, findings, site = environment
    install("numpy", "2.4.6")
    install("numba", "0.60.0", "numpy<2.1", installer="conda")
    install("canary_app", "1.0", "numpy<2")
    install(
        "peft", "0.17.1", "canary-core", "numpy<2; python_version < '3'", "pytest; extra == 'x'"
    )
    install("ultralytics", "8.3.0", "opencv-python>=4.6", "tqdm @ https://a:b@example.org/t.whl")
    install("opencv_python_headless", "4.12.0.88", files=["cv2/__init__.py"])
    (site / "cv2").mkdir()
    report, found = findings()
    assert found == []
    assert "example.org" not in json.dumps(report.to_dict(details=True))


def test_a_requirement_that_keeps_torch_from_importing(environment):
    install, findings, _ = environment
    install("torch", "2.14.1", "typing-extensions>=4.10.0")
    install("typing_extensions", "4.5.0")
    report, _ = findings(import_="from typing_extensions import TypeIs")
    assert (report.code, report.stage) == ("package_conflict", "import")
    assert report.findings[0].fix.endswith("install 'typing-extensions>=4.10.0'")


def test_an_import_that_fails_inside_a_version_that_it_rules_out(environment):
    install, findings, _ = environment
    install("timm", "0.9.0", "numpy<2", source="import numpy; numpy.old()")
    install("numpy", "2.4.6", source="def old(): raise ValueError('no longer')")
    report, found = findings(imports=["timm"])
    assert found == [("package_conflict", "error")]  # The warning would only repeat it.
    assert report.findings[0].fix.endswith("install 'numpy<2'")


LAZY = """
__all__ = ["BertModel"]
def __getattr__(name):
    if name not in __all__:
        raise AttributeError(name)
    try:
        import pandas
    except ImportError as error:
        raise RuntimeError("Failed to import transformers.models.bert") from error
"""


def test_a_lazy_package_must_load_something(environment):
    install, findings, _ = environment
    install("transformers", "4.49.0", source=LAZY)
    install("pandas", "2.0.3", source="from numpy import ComplexWarning")
    install("numpy", "2.4.6")
    report, _ = findings(imports=["transformers"])
    assert report.code == "package_conflict"
    assert report.findings[0].fix.endswith("install 'pandas>2.0.3'")


def test_a_lazy_package_need_not_have_every_name(environment):
    install, findings, _ = environment
    install("transformers", "9.0.0")
    assert findings(imports=["transformers"])[1] == []


def test_a_local_folder_hides_a_package(environment, tmp_path):
    install, findings, _ = environment
    install("datasets", "5.2.0", source="load_dataset = 1")
    install("trl", "0.20.0", source="from datasets import load_dataset")
    install("utils", "1.0")
    for own in ("utils.py", "evaluate.py", "datasets/__init__.py"):
        (tmp_path / own).parent.mkdir(exist_ok=True)
        (tmp_path / own).touch()
    report, found = findings()
    assert found == [("module_shadowed", "warning")]
    assert report.findings[0]._local.summary.startswith(f"{tmp_path}/datasets is imported")
    assert tmp_path.name not in json.dumps(report.to_dict())
    report, found = findings(imports=["trl"])
    assert (report.exit_code, found) == (9, [("module_shadowed", "error")])
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "datasets"\n')
    assert findings()[1] == []  # It is that package's own repository.


def test_envs_shows_a_warning_in_the_row(environment, tmp_path):
    install, _, _ = environment
    install("numba", "0.60.0", "numpy<2.1")
    install("numpy", "2.4.6")
    shown = run("envs", tmp_path, "--only", "--device", "cpu").stdout.splitlines()
    assert shown[1].split()[0] == "!"
    assert "cpu_ok, but package_conflict" in shown[1]
    assert "1 passed (1 with warnings), 0 failed." in shown


def test_a_deleted_module_that_stops_the_import_is_reinstalled(environment):
    install, findings, _ = environment
    install("typing_extensions", "4.15.0", files=["typing_extensions.py"])
    fix = findings(import_="import typing_extensions")[0].findings[0].fix
    assert "typing_extensions==4.15.0" in fix
    assert "--force-reinstall" in fix


def test_the_one_variable_among_many_is_proved():
    harmless = {f"TORCH_OPTION_{n}": "1" for n in range(6)}
    breaks = "assert 'MKL_ODD' not in os.environ"
    report = check(device="cpu", env={**fake(import_=breaks), **harmless, "MKL_ODD": "x"})
    found = report.findings[0]
    assert (report.code, found.confidence, found.fix) == (
        "import_failed",
        "confirmed",
        "unset MKL_ODD",
    )


def test_a_variable_that_is_innocent_is_not_blamed():
    found = check(device="cpu", env={**fake(import_="1 / 0"), "TORCH_LOGS": "x"}).findings[0]
    assert (found.confidence, "TORCH_LOGS" in found.summary) == ("unknown", False)


@pytest.mark.rig
class TestWithRealTorch:
    def test_a_variable(self):
        report = check(TORCH_PYTHON, device="cpu", env={"TORCH_LOGS": "nonsense"}, timeout=90)
        assert report.findings[0].fix == "unset TORCH_LOGS"

    @linux
    def test_a_limit_on_memory(self):
        via = ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "-"]
        report = check(TORCH_PYTHON, device="cpu", via=via, timeout=90)
        assert codes(report) == ["import_failed"]
        assert "1953 MiB of virtual memory (ulimit -v)" in report.findings[0].summary

    def test_only_what_the_experiment_proved(self, tmp_path):
        (tmp_path / "sitecustomize.py").write_text(
            "import sys\n"
            "class Finder:\n"
            "    def find_spec(self, name, path, target=None):\n"
            "        assert name != 'torch.nn'\n"
            "sys.meta_path.insert(0, Finder())\n"
        )
        found = check(
            TORCH_PYTHON, device="cpu", env={"PYTHONPATH": str(tmp_path)}, timeout=90
        ).findings[0]
        assert (found.code, found.fix) == ("import_failed", "unset PYTHONPATH")
        assert "library" not in found.summary
