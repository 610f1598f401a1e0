"""The facts that a log, a traceback or `collect_env` output states, as Evidence.

Every repeat in a pattern is bounded, so the time is linear in the text.
"""

import re
import sys
from dataclasses import replace
from typing import Any

from kernodeck._gpu.log_patterns import ARCH_LIST
from kernodeck._logs import gpus
from kernodeck._logs.gpus import IS, first
from kernodeck._model.evidence import Evidence
from kernodeck._model.loading import load
from kernodeck._text.phrases import Text
from probe_worker.stages.interpreter import VARIABLES

VERSION = r"(\d\.\d{1,2}(?:\.\d{1,2})?[\w.]{0,20}(?:\+[\w.]{1,40})?)"
INSTALLED = re.compile(
    r"(?i)install |requirement|distribution|collecting |downloading |requires|uninstall|existing "
    r"install"
    r"|built for|with CUDA \d"
)
TORCH_VERSION = (
    rf"PyTorch version: {VERSION}",
    rf"with CUDA \d{{1,5}} \(you have {VERSION}",
    rf"(?<!un)installed (?:[^\n]{{0,2000}} )?torch(?:==|-){VERSION}",
    rf"(?<![\w.])torch(?:\.__version__| version)?{IS}{VERSION}",
    rf"(?<![\w.])(?:py)?torch(?:==| {{1,40}}|-){VERSION}",
)
FRAME = re.compile(r'File "([^"\n]{1,400}[\\/](\w{1,40})\.py)", line \d{1,9}, in <module>')
ASSIGNED = r"""(?:=|["']?\]? ?[:=] )(?:"([^"\n]{0,2000})"|'([^'\n]{0,2000})'|(\S{0,2000}))"""
LOADED_FROM = re.compile(r"""(?:from|module) '(\w{1,40})' (?:from )?[('"]([^\n)'"]{1,400}\.py)""")
# Not a share (two slashes), nor a folder that mounts other hosts by their names.
LOCAL_PATH = re.compile(r"/(?![\\/]|(?:net|afs|smb|cifs|misc)/)(?!.*/\.\./)|[A-Za-z]:\\|\.\\|~/")
LIBRARY_FOLDER = re.compile(r"(?i)[\\/](lib|lib64|site-packages|dist-packages)[\\/]")


def evidence_in(text: Text) -> Evidence:
    log = "\n".join(line.text for line in text.lines)
    python = _python(log)
    torch = _torch(log, text, python)
    own_torch = [path for name, path in _own_modules(log) if name == "torch"]
    data = {
        "python": python,
        "torch": torch,
        "package": {"origin": own_torch[0] if own_torch else None},
        "environment": _environment(log),
        "host": {**_host(log, python), "pci": gpus.on_the_bus(log), "amd_gpus": gpus.amd(log)},
        "libcuda": {"cuda": gpus.driver_cuda(log)},
        "nvml": {"driver": gpus.driver(log), "gpus": gpus.nvidia(log, text) or None},
        "shell": "powershell" if python["system"] == "Windows" else "sh",
    }
    return replace(load(Evidence, data), log=log)


def _python(log: str) -> dict[str, Any]:
    version = first(
        log,
        r"Python version: (\d\.\d{1,2}(?:\.\d{1,2})?)",
        rf"(?<![\w-])python{IS}(\d\.\d{{1,2}})",
        r"[\\/]python(3\.\d{1,2})[\\/]",
    )
    digits = first(log, r"[\\/]Python3(\d{1,2})[\\/]", r"\bcp3(\d{1,2})-")
    stated = first(log, r"Python platform: (\S{1,100})", rf"\bOS{IS}([^\n]{{1,100}})") or ""
    windows = "windows" in stated.lower() or re.search(r"WinError|\b[A-Z]:\\\w|win_amd64", log)
    system = "Windows" if windows and "wsl" not in stated.lower() else None
    on_a_mac = not (stated or windows) and re.search(
        r"/opt/homebrew/|(?<![\w:])/Users/[^\s/]|\.dylib|MPS backend", log
    )
    if re.search("macos|darwin", stated, re.I) or on_a_mac:
        system = "Darwin"
    elif system is None and (stated or re.search(r"/lib/python3|\.so\b", log)):
        system = "Linux"
    return {
        "version": version or (digits and f"3.{digits}"),
        "system": system,
        "executable": _executable(log),
        "machine": first(stated, "(x86_64|aarch64|arm64)") or first(log, r"\b(aarch64)\b"),
        "glibc": first(log, r"Libc version: glibc-([\d.]{1,8})"),
        "variables": {name: v for name in VARIABLES if (v := _variable(log, name)) is not None},
    }


def _executable(log: str) -> str | None:
    """The interpreter for a printed command. The log must not choose one on another host."""
    path = _python_of_the_frames(log)
    return path if path and LOCAL_PATH.match(path) else None


def _python_of_the_frames(log: str) -> str | None:
    """The interpreter, from the folder in which the last traceback's packages lie."""
    prefixes: list[str] = re.findall(
        r'File "([^"\n]{1,300}?)[\\/]lib(?:[\\/]python[\d.]{3,5})?[\\/]site-packages', log, re.I
    )
    prefixes = [
        prefix for prefix in prefixes if not re.search(r"pip-build-env|builds-v0|\.local$", prefix)
    ]
    if embedded := first(log, r"((?:[A-Z]:|\.)\\[^\"\n>]{0,300}?python_embeded)\\"):
        return f"{embedded}\\python.exe"
    if not prefixes:
        return None
    if "\\" not in prefixes[-1]:
        return f"{prefixes[-1]}/bin/python"
    is_venv = re.search(r"\\\.?v?env\w*$", prefixes[-1])
    return prefixes[-1] + ("\\Scripts\\python.exe" if is_venv else "\\python.exe")


def _variable(log: str, name: str) -> str | None:
    """The last value that the text gives it. Quotes belong to the shell or to JSON."""
    if name not in log:
        return None
    values = ["".join(groups) for groups in re.findall(rf"\b{name}{ASSIGNED}", log)]
    known = [
        v for v in values if v not in ("None", "N/A", "null") and not v.startswith(("$", "<", "("))
    ]
    return known[-1] if known else None


def _torch(log: str, text: Text, python: dict[str, Any]) -> dict[str, Any]:
    # What is only being asked for, or suggested, is not what is installed.
    stated = "\n".join(line for line in log.splitlines() if not INSTALLED.search(line))
    version = first(log, *TORCH_VERSION[:3]) or first(stated, *TORCH_VERSION[3:])
    tag = (version or "").partition("+")[2]
    built = first(log, r"CUDA used to build PyTorch: ([^\n]{1,30})") or ""
    in_tag = re.match(r"cu(\d\d)(\d)", tag)
    cuda = first(built, r"^(\d+\.\d+)") or (f"{in_tag[1]}.{in_tag[2]}" if in_tag else None)
    cuda = cuda or first(log, rf"torch[._](?:version\.)?cuda{IS}(\d\d\.\d)")
    hip = first(log, r"ROCM used to build PyTorch: (\d[\d.]{1,20})")
    by_conda = re.search(r"pytorch {1,40}\d[\d.]{1,12} {1,40}\S{0,20}cpu_\w", log)
    no_cuda = built.startswith(("None", "Could not collect")) or by_conda
    backends = {
        "rocm": hip
        or tag.startswith("rocm")
        or re.search(r"HIP error|No HIP GPUs|hipError|/rocblas/library/", log),
        "cuda": cuda,
        "xpu": tag == "xpu" or "Is XPU available: True" in log,
        "mps": python["system"] == "Darwin",
        "cpu": tag.startswith("cpu") or no_cuda,
    }
    said = re.findall(
        r"(?i)(?:CUDA|XPU)[ ._](?:is_)?available(?:\(\))?[:=? ]{1,4}(True|Yes|False|No)\b", log
    )
    available = any(word.lower() in ("true", "yes") for word in said[-2:]) if said else None
    listed = re.findall(r"(?:sm|compute)_\d+[af]?", text.value(ARCH_LIST) or "")
    return {
        "version": version,
        "cuda": cuda,
        "hip": hip,
        "backend": next((name for name, seen in backends.items() if seen), None),
        "available": available,
        "archs": listed,
        "shadows": [
            {"module": name, "path": path, "stdlib": True}
            for name, path in _own_modules(log)
            if name in sys.stdlib_module_names
        ],
    }


def _own_modules(log: str) -> list[tuple[str, str]]:
    """The user's files that were imported under their bare name."""
    found: list[tuple[str, str]] = LOADED_FROM.findall(log)
    for frame in FRAME.finditer(log):
        importing = log[max(0, frame.start() - 200) : frame.start()]
        if re.search(rf"(?:import|from) {frame[2]}\b[^\n]*\n[\s^~]*$", importing):
            found.append((frame[2], frame[1]))
    own = ((name, path) for name, path in found if not LIBRARY_FOLDER.search(path))
    return list(dict.fromkeys(own))[:20]


def _environment(log: str) -> dict[str, Any]:
    names = r"(torchvision|torchaudio|numpy|nvidia[-_][a-z_-]{1,30}(?:\d\d)?)"
    packages = re.findall(rf"(?<![\w/]){names}(?:==| {{1,40}})(\d[\w.+]{{1,30}})", log)
    by_conda = re.findall(r"\[conda\] ([\w-]{1,20}) {1,40}(\d\S{1,20}) {1,40}(?!pypi)\S", log)
    if re.search(r"\buv (sync|run)\b", log):
        manager = "uv-project"
    elif "pypoetry" in log:
        manager = "poetry"
    else:
        manager = "conda" if by_conda or re.search(r"(?i)conda\d?[\\/]|forge3[\\/]", log) else "pip"
    return {
        "packages": {name.replace("_", "-"): version for name, version in packages},
        "conda_packages": dict(by_conda),
        "manager": manager,
    }


def _host(log: str, python: dict[str, Any]) -> dict[str, Any]:
    def has(pattern: str) -> bool:
        return re.search(pattern, log) is not None

    wsl = (
        1
        if has(r"\bWSL ?1\b|Linux-4\.4\.0-\d+-Microsoft")
        else 2
        if has(r"WSL|/usr/lib/wsl")
        else None
    )
    on_apple_silicon = has(r"Apple M\d") or has("VirtualApple")
    return {
        "container": has(
            r"(?i)\b(docker|podman|kubectl|container)\b|/opt/conda/|NVIDIA_VISIBLE_DEVICES"
        ),
        "wsl": wsl,
        "jetson": has(r"Jetson|JetPack|-tegra-"),
        "rosetta": python["system"] == "Darwin"
        and python["machine"] == "x86_64"
        and on_apple_silicon,
    }
