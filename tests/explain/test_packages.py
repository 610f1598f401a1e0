"""Reasoning from who called whom. The logs are composed for these tests, and model-labelled."""

import json
import re
import subprocess

import pytest

from fixtures.environments import python_of
from kernodeck._gpu.tables import numbers
from kernodeck._rules.packages.moves import all_moves
from tests.explain.support import SITE, first, traceback
from tests.support import TORCH_PYTHON

PORTABLE = r"D:\ComfyUI_portable\python_embeded\Lib\site-packages"
NOT_OPENED = "ImportError: {}: cannot open shared object file: No such file or directory"


def within(*packages):
    return ["/app/main.py", *(f"{SITE}/{name}/core.py" for name in packages)]


def advice(finding):
    return " ".join(
        filter(None, (finding.summary, finding.next_step, finding.fix, finding.alternative))
    )


@pytest.mark.parametrize(
    ("error", "files", "code", "words"),
    [
        (
            "ModuleNotFoundError: No module named 'cv2'",
            within(),
            "package_missing",
            ["install opencv-python"],
        ),
        (
            "ModuleNotFoundError: No module named 'google.protobuf'",
            within("wandb"),
            "package_missing",
            ["wandb needs", "install protobuf"],
        ),
        (
            "ModuleNotFoundError: No module named 'flash_attn'",
            within(),
            "package_missing",
            ["--no-build-isolation"],
        ),
        (
            "ImportError: Foo requires the SentencePiece library but it was not found in your "
            "environment.",
            within("transformers"),
            "package_missing",
            ["install sentencepiece"],
        ),
        (
            "ImportError: cannot import name 'Novel' from 'transformers' "
            f"({SITE}/transformers/__init__.py)",
            within("peft"),
            "package_conflict",
            ["peft expects a part of transformers"],
        ),
        (
            "ModuleNotFoundError: No module named 'diffusers.novel'",
            within("xformers"),
            "package_conflict",
            ["xformers and diffusers"],
        ),
        (
            "TypeError: Accelerator.prepare() got an unexpected keyword argument 'x'",
            within("trl"),
            "program_failed",
            ["raised in trl", "another version"],
        ),
        (
            "AttributeError: 'SlidingCache' object has no attribute 'x'",
            within("vllm"),
            "program_failed",
            ["raised in vllm", "another version"],
        ),
        (
            "ImportError: cannot import name 'cached_download' from 'huggingface_hub'",
            within("diffusers"),
            "package_conflict",
            ["removed in huggingface-hub 0.26", "'huggingface-hub<0.26'"],
        ),
        (
            "ImportError: tokenizers>=0.21,<0.22 is required for a normal functioning of this module",
            within("transformers"),
            "package_conflict",
            ["'tokenizers>=0.21,<0.22'"],
        ),
        (
            "ModuleNotFoundError: No module named 'distutils'",
            within("librosa"),
            "package_conflict",
            ["Python 3.12"],
        ),
        (
            "ModuleNotFoundError: No module named 'mmcv._ext'",
            within("mmcv"),
            "extension_mismatch",
            ["compiled part of mmcv"],
        ),
        (
            NOT_OPENED.format("libGL.so.1"),
            within("cv2"),
            "system_library_missing",
            ["cv2 needs", "libgl1", "headless"],
        ),
        (
            NOT_OPENED.format("libcudart.so.12"),
            within("vllm"),
            "extension_mismatch",
            ["vllm needs libcudart.so.12"],
        ),
        (
            NOT_OPENED.format("libcudnn.so.8"),
            within("ctranslate2"),
            "system_library_missing",
            ["cuDNN 8"],
        ),
        (
            NOT_OPENED.format("libcudnn.so.9"),
            [f"{SITE}/vllm/a.py", f"{SITE}/torch/__init__.py"],
            "library_missing",
            ["belongs with PyTorch"],
        ),
        (
            f"ImportError: {SITE}/gsplat/csrc.so: undefined symbol: _ZN2at4_ops5zerosE",
            within(),
            "extension_mismatch",
            ["gsplat"],
        ),
        (
            "ImportError: DLL load failed while importing _C: no such module",
            [rf"{PORTABLE}\xformers\a.py"],
            "extension_mismatch",
            ["xformers"],
        ),
        (
            "ModuleNotFoundError: No module named 'triton'",
            [rf"{PORTABLE}\sageattention\a.py"],
            "package_missing",
            ["triton-windows", "python_embeded"],
        ),
        (
            "AttributeError: 'NoneType' object has no attribute 'shape'",
            within(),
            "program_failed",
            ["bug in the program's own code"],
        ),
        (
            "AttributeError: module 'torch.nn' has no attribute 'Linaer'. Did you mean: 'Linear'?",
            within(),
            "program_failed",
            ["spelling"],
        ),
    ],
)
def test_who_lacks_what(error, files, code, words):
    found = first(traceback(error, *files))
    assert found.code == code
    assert [word for word in words if word not in advice(found)] == []


@pytest.mark.parametrize("module", ["inhouse_tools", "apex", "utils.helpers"])
def test_no_name_is_guessed(module):
    found = first(traceback(f"ModuleNotFoundError: No module named '{module}'"))
    assert (found.code, found._local.command) == ("package_missing", None)
    assert "inhouse" not in advice(found)


@pytest.mark.parametrize(
    ("file", "python"),
    [
        (f"{SITE}/peft/a.py", "/srv/env/bin/python"),
        (rf"{PORTABLE}\peft\a.py", r"D:\ComfyUI_portable\python_embeded\python.exe -s"),
        (r"C:\app\venv\lib\site-packages\peft\a.py", r"C:\app\venv\Scripts\python.exe"),
    ],
)
def test_the_command_is_for_the_python_that_failed(file, python):
    found = first(traceback("ModuleNotFoundError: No module named 'yaml'", file))
    assert found._local.command == f"{python} -m pip install PyYAML"


def test_no_apt_advice_for_windows():
    error = "FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'"
    assert "winget" in first(traceback(error, rf"{PORTABLE}\whisper\audio.py")).next_step


HAS = """
import importlib, json, sys, torch
def has(name):
    module, _, last = name.rpartition(".")
    load = importlib.import_module
    for attempt in (lambda: load(name), lambda: getattr(load(module), last)):
        try:
            attempt()
            return True
        except (ImportError, AttributeError):
            pass
    return False
print(json.dumps([torch.__version__, {name: has(name) for name in sys.argv[1:]}]))
"""
TORCH_NAMES = """_six rfft compile nn.functional.scaled_dot_product_attention float8_e4m3fn compiler
utils._pytree.register_pytree_node distributed.device_mesh uint64 get_default_device amp.GradScaler
nn.attention library.register_fake nn.RMSNorm nn.attention.flex_attention int1 accelerator
float8_e8m0fnu xpu distributed.tensor.Replicate"""


@pytest.mark.rig
@pytest.mark.parametrize("python", [python_of("oldest"), python_of("numpy2"), TORCH_PYTHON])
def test_the_table_of_moves_agrees_with_real_torch(python):
    names = [f"torch.{name}" for name in TORCH_NAMES.split()]
    output = subprocess.run([python, "-c", HAS, *names], capture_output=True, timeout=300).stdout
    version, found = json.loads(output)
    moves = {name: next(m for m in all_moves() if re.fullmatch(m.names, name)) for name in names}
    assert found == {
        name: (numbers(version) >= numbers(m.release)) == bool(m.added_in)
        for name, m in moves.items()
    }


@pytest.mark.parametrize(
    ("log", "code", "words"),
    [
        ("/v/bin/python: No module named pip", "package_missing", "ensurepip"),
        (
            "TypeError: TrainingArguments.__init__() got an unexpected keyword argument "
            "'evaluation_strategy'",
            "package_conflict",
            "transformers<4.51",
        ),
        (
            "ModuleNotFoundError: No module named 'numpy._core.numeric'",
            "package_conflict",
            "numpy>=2",
        ),
        (
            "AttributeError: 'Trainer' object has no attribute 'use_ddp'",
            "package_conflict",
            "pytorch-lightning<1.4",
        ),
        ("ModuleNotFoundError: No module named 'torchaudio'", "package_missing", "goes with this"),
        ("ImportError: Numba needs NumPy 1.26 or less", "package_conflict", "numpy<1.27"),
        ("AssertionError: peft>=0.9 requirement not met", "package_conflict", "peft>=0.9"),
        (
            "TypeError: Own.load() got an unexpected keyword argument 'a'",
            "program_failed",
            "another version",
        ),
        (
            "ImportError: No module named 'timm.data'; 'timm' is not a package",
            "module_shadowed",
            "Rename",
        ),
        ("ERROR: No matching distribution found for triton", "no_matching_wheel", "triton-windows"),
        ("ERROR: a-1-cp38-cp38-win32.whl is not a supported wheel", "no_matching_wheel", "cp312"),
        (
            'OSError: [WinError 193] Error loading "C:\\t\\c10.dll" or one of its dependencies',
            "windows_dll_missing",
            "Reinstall",
        ),
        ("process 0 terminated with exit code 3221226505", "program_crash", "faulthandler"),
        ("process 0 terminated with signal SIGILL", "cpu_unsupported", "CPU features"),
    ],
)
def test_the_step_for_other_wordings(log, code, words):
    found = first(log)
    assert (found.code, words in found.next_step) == (code, True)


def test_a_package_that_lacks_a_part_is_not_called_absent():
    finding = first(traceback("ModuleNotFoundError: No module named 'ours.io.readers'"))
    assert finding._local.summary == "Python found ours.io, but not readers in it."
    assert ("ours" in finding.summary, "__path__" in finding.fix) == (False, True)
