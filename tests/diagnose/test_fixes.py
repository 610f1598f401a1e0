import os
import re
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernodeck._check.build_report import diagnose
from kernodeck._gpu import tables
from kernodeck._model.evidence import Evidence
from kernodeck._model.loading import load
from kernodeck._model.text import local, shareable
from kernodeck._packages.managers import Manager
from kernodeck._packages.shell import quote
from kernodeck._packages.wheels import Wheel
from kernodeck._rules.first_failure import architectures
from tests.diagnose.recorded import CPU, cause, driver, evidence, findings

INDEX = "https://download.pytorch.org/whl/cu126"
PINS = "torch==2.14.1+cu126 torchvision==0.29.1+cu126"


def pair(version):
    return tuple(map(int, version.split(".")[:2]))


@pytest.mark.rig
@settings(max_examples=300)
@given(
    capability=st.sampled_from(
        [*dict.fromkeys(row["capability"] for row in tables.data()["cards"]), "8.7", "11.0", "13.0"]
    ),
    cuda=st.sampled_from(
        ["10.2", *(row["cuda"] for row in tables.data()["paired_drivers"]), "14.0"]
    ),
    python=st.integers(7, 16).map("3.{}.1".format),
    platform=st.sampled_from(
        [("Linux", "x86_64"), ("Linux", "aarch64"), ("Windows", "AMD64"), ("Linux", "ppc64le")]
    ),
    glibc=st.sampled_from(["2.17", "2.28", "2.36"]),
    installed=st.sampled_from(
        ["1.9.0", "1.13.1", "2.2.2", "2.4.0", "2.7.1", "2.11.0", "2.14.1", "2.16.0", "3.0.0"]
    ),
    companions=st.sets(st.sampled_from(["torchvision", "torchaudio"])),
)
def test_no_offered_fix_contradicts_the_tables(
    capability, cuda, python, platform, glibc, installed, companions
):
    system, machine = platform
    found = diagnose(
        evidence(
            "build",
            torch={**CPU, "version": f"{installed}+cpu"},
            python={"version": python, "system": system, "machine": machine, "glibc": glibc},
            libcuda=driver(cuda, capability),
            environment={"packages": dict.fromkeys(companions, "0.1.0")},
        )
    ).findings
    command = found[0]._local.command
    assert [f.code for f in found] == ["cpu_build"] + ["no_matching_wheel"] * (command is None)
    if command is None:
        return
    pins = dict(re.findall(r"(torch\w*)==([\d.]+)", command))
    major, minor = re.search(r" torch==[\d.]+\+cu(\d\d)(\d) ", command).groups()
    row, built = tables.release(pins["torch"]), f"{major}.{minor}"
    assert f"whl/cu{major}{minor}" in command
    assert built in row["cuda"]
    assert int(major) <= pair(cuda)[0]
    assert pair(row["python"][0]) <= pair(python) <= pair(row["python"][1])
    assert pair(glibc) >= (2, 28) or pair(pins["torch"]) < (2, 7)
    assert machine != "ppc64le"
    assert pair(pins["torch"]) < (2, 15) or platform == ("Linux", "x86_64")
    archs = tables.architectures(pins["torch"], built, machine.replace("AMD64", "x86_64"), system)
    compiled = [divmod(int(arch[3:]), 10) for arch in archs]
    assert capability != "8.7" or built == "13.2"
    assert any(sm[0] == pair(capability)[0] and sm <= pair(capability) for sm in compiled)
    assert set(pins) == {"torch", *companions}
    assert pins.get("torchvision", row["torchvision"]) == row["torchvision"]
    assert pins.get("torchaudio") in (None, "2.11.1" if built == "13.2" else row["torchaudio"])


@pytest.mark.parametrize(
    ("installed", "capability", "cuda", "python", "chosen"),
    [
        ("2.16.0", "6.1", "13.0", "3.12", "2.14.1+cu126"),
        ("2.17.0", "6.1", "13.0", "3.12", "2.14.1+cu126"),
        ("2.4.1", "12.0", "12.8", "3.11", "2.7.1+cu128"),
        ("2.14.1", "12.0", "12.9", "3.11", "2.11.0+cu128"),
        ("2.11.0", "12.0", "13.0", "3.12", "2.11.0+cu130"),
        ("2.4.1", "7.0", "11.4", "3.8", "2.4.1+cu118"),
        ("2.14.1", "3.7", "11.4", "3.11", "2.5.1+cu118"),
    ],
)
def test_the_nearest_build_that_fits(installed, capability, cuda, python, chosen):
    torch = {**CPU, "version": f"{installed}+cpu"}
    fix = cause(
        "build", torch=torch, libcuda=driver(cuda, capability), python={"version": python}
    ).fix
    assert f" torch=={chosen} " in fix


@pytest.mark.parametrize(
    ("installed", "capability", "cuda", "python", "words", "confidence"),
    [
        ("2.4.1", "12.0", "12.8", "3.8", "again with Python 3.9 to 3.13", "confirmed"),
        ("2.14.1", "8.6", "10.2", "3.11", "Update the NVIDIA driver", "confirmed"),
        ("2.14.1", "3.0", "11.4", "3.11", "newer GPU", "confirmed"),
        ("2.16.0", "8.6", "13.0", "3.16", "again with Python 3.11 to 3.15", "unknown"),
        ("2.17.0", "8.6", "13.0", "3.12", "get-started", "unknown"),
    ],
)
def test_when_nothing_fits_it_says_what_to_change(
    installed, capability, cuda, python, words, confidence
):
    torch = {**CPU, "version": f"{installed}+cpu"}
    first, why = findings(
        "build", torch=torch, libcuda=driver(cuda, capability), python={"version": python}
    )
    assert words in first.fix
    assert (why.code, why.confidence) == ("no_matching_wheel", confidence)


def fix_for(environment=(), **sections):
    sections = {"python": {"executable": "/my env/python", "prefix": "/my env"}, **sections}
    environment = {
        "packages": {"torchvision": "0.29.1", "pip": "25.0"},
        "project": "/p",
        **dict(environment),
    }
    libcuda = driver("13.0", "6.1")
    return cause(
        "build",
        torch=CPU,
        libcuda=libcuda,
        environment=environment,
        probes={"environment": "ok"},
        **sections,
    )._local


@pytest.mark.parametrize(
    ("environment", "command"),
    [
        ({}, f"'/my env/python' -m pip install {PINS} --index-url {INDEX}"),
        ({"manager": "uv"}, f"uv pip install --python '/my env/python' {PINS} --index {INDEX}"),
        (
            {"manager": "uv-project"},
            f"uv add --project /p --no-sync {PINS} && uv sync --project /p --inexact",
        ),
        (
            {"manager": "poetry"},
            f"poetry -C /p source add --priority=explicit pytorch-cu126 {INDEX} && "
            f"poetry -C /p add --source pytorch-cu126 {PINS}",
        ),
        (
            {"manager": "conda", "conda_packages": {"pytorch": "2.14.1"}, "conda_tool": "mamba"},
            "mamba remove --prefix '/my env' --force pytorch && "
            f"'/my env/python' -m pip install {PINS} --index-url {INDEX}",
        ),
        ({"manager": "pixi"}, "pixi install --manifest-path /p"),
        (
            {"packages": {"torchvision": "0.29.1"}},
            "'/my env/python' -m ensurepip && '/my env/python' -m pip install 'pip>=23.2' && "
            f"'/my env/python' -m pip install {PINS} --index-url {INDEX}",
        ),
        (
            {"externally_managed": True},
            "'/my env/python' -m venv --system-site-packages torch-env && "
            "torch-env/bin/python -m pip install 'pip>=23.2' && "
            f"torch-env/bin/python -m pip install {PINS} --index-url {INDEX}",
        ),
    ],
)
def test_each_manager_gets_its_own_command(environment, command):
    assert fix_for(environment).command == command


def test_pixi_is_told_what_to_put_in_its_manifest():
    assert (
        f'torch = {{ version = "==2.14.1+cu126", index = "{INDEX}" }}'
        in fix_for({"manager": "pixi"}).next_step
    )


@pytest.mark.parametrize(
    ("shell", "start"),
    [
        ("powershell", "& 'C:\\Sam''s $env\\python.exe' -m pip"),
        ("cmd", '"C:\\Sam\'s $env\\python.exe" -m pip'),
    ],
)
def test_windows_shells(shell, start):
    assert fix_for(
        shell=shell, python={"executable": "C:\\Sam's $env\\python.exe"}
    ).command.startswith(start)


def test_a_fix_behind_ssh_runs_there():
    ssh, node, remote = shlex.split(fix_for(target={"via": ["ssh", "gpu7"]}).command)
    assert (ssh, node, shlex.split(remote)[0]) == ("ssh", "gpu7", "/my env/python")


@settings(max_examples=40)
@given(st.text(st.sampled_from(" '\"$`\\;&|<>*?()#~!%-aé\t\x1b\udce9"), max_size=12))
def test_a_quoted_word_reaches_the_program_unchanged(word):
    command = ["sh", "-c", f"printf %s {quote(word, 'sh')}"]
    assert subprocess.check_output(command, timeout=30) == os.fsencode(word)


@pytest.mark.parametrize(
    ("shell", "spelled"),
    [
        ("fish", r"/caf\Xe9"),
        ("csh", "\"`printf '/caf\\351'`\""),
        ("powershell", '"/caf$([char]56553)"'),
    ],
)
def test_a_name_that_is_not_utf_8(shell, spelled):
    assert quote("/caf\udce9", shell) == spelled


def manager(environment=(), **python):
    python = {"executable": "python", "prefix": "/env", **python}
    environment = {"packages": {"pip": "25.0"}, "project": "/p", **dict(environment)}
    return Manager(
        evidence("build", python=python, environment=environment, probes={"environment": "ok"})
    )


@pytest.mark.parametrize(
    ("environment", "command"),
    [
        ({}, "python -m pip install --force-reinstall --no-deps sympy==1.13.3"),
        ({"manager": "poetry"}, "python -m pip install --force-reinstall --no-deps sympy==1.13.3"),
        (
            {"manager": "uv-project"},
            "uv pip install --directory /p --python python --force-reinstall --no-deps sympy==1.13.3",
        ),
        (
            {"manager": "pixi", "pixi_environment": "dev"},
            "pixi reinstall --manifest-path /p --environment dev sympy",
        ),
        (
            {"manager": "conda", "conda_packages": {"sympy": "1.13.3"}},
            "conda install --prefix /env --force-reinstall --no-deps sympy=1.13.3",
        ),
        (
            {"manager": "conda", "conda_packages": {"sympy": "1.13.3"}, "conda_forge": True},
            "conda install --prefix /env -c conda-forge --force-reinstall --no-deps sympy=1.13.3",
        ),
    ],
)
def test_a_reinstall_touches_one_package_and_keeps_its_version(environment, command):
    environment = {"packages": {"pip": "25.0", "sympy": "1.13.3"}, **environment}
    assert local(manager(environment).install("sympy", again=True).command) == command


@pytest.mark.parametrize(
    ("machine", "torch", "passes"),
    [
        ("x86_64", "2.14.1", ["torch==2.14.1 torchvision==0.29.1"]),
        ("x86_64", "2.14.1+cu126", [f"{PINS} --index-url {INDEX}"]),
        (
            "aarch64",
            "2.14.1+cu126",
            [
                f"torch==2.14.1+cu126 torchvision==0.29.1 --index-url {INDEX}",
                f"--force-reinstall --no-deps torchvision==0.29.1 --index-url {INDEX}",
            ],
        ),
    ],
)
def test_a_companion_comes_from_where_torch_came(machine, torch, passes):
    installed = {
        "pip": "25.0",
        "torch": torch,
        "torchvision": "0.29.1+cpu" if "+" in torch else "0.28.0",
    }
    wheel = Wheel(tables.release("2.14.1"), "cu126", "12.6")
    change = manager({"packages": installed}, machine=machine).install_companion(
        wheel, "torchvision"
    )
    assert [" ".join(step[4:]) for step in change.steps] == passes


@pytest.mark.parametrize(
    ("environment", "python", "words"),
    [
        ({"externally_managed": True, "can_ensure_pip": False}, {}, "python3.11-venv"),
        ({"system_python": True, "can_ensure_pip": True}, {"prefix": "/usr"}, "python3-pip"),
        ({"can_ensure_pip": False}, {"system": "Windows"}, "get-pip.py"),
    ],
)
def test_where_ensurepip_cannot_help(environment, python, words):
    change = manager({"packages": {}, **environment}, **python).install("sympy")
    assert words in change.preparation
    assert change.needs_a_person
    assert "ensurepip" not in change.command


@pytest.mark.parametrize(
    ("present", "words"),
    [("typing-extensions", "'typing_extensions>=4.10'"), ("torch", "--force-reinstall")],
)
def test_condas_packages_are_left_to_conda(present, words):
    environment = {"manager": "conda", "conda_packages": {"typing_extensions": "4.9.0"}}
    found = evidence(
        "build", environment=environment, requirements={"installed": {present: "4.9.0"}}
    )
    command = local(Manager(found).install("typing-extensions>=4.10").command)
    assert command.startswith("conda install")
    assert words in command


@pytest.mark.parametrize(("system", "codes"), [("Windows", ["numpy_abi"]), ("Linux", [])])
def test_numpy_2_needs_a_later_torch_on_windows(system, codes):
    facts = {"torch": {**CPU, "version": "2.3.1+cpu"}, "python": {"system": system}}
    found = findings("import", "Failed to initialize NumPy: _ARRAY_API not found", **facts)
    assert [finding.code for finding in found if finding.code == "numpy_abi"] == codes


@pytest.mark.parametrize(
    ("system", "version"), [("Windows", "2.8.0+cu128"), ("Linux", "2.14.1+rocm7.2")]
)
def test_a_build_that_was_not_imported_is_known_by_its_own_table(system, version):
    torch = {"imported": False, "version": version, "cuda": "12.8", "archs": []}
    archs = architectures(evidence("devices", torch=torch, python={"system": system}))
    assert {"sm_61", "gfx1103"}.intersection(archs)


def test_a_new_environment_on_windows():
    change = manager({"externally_managed": True}, system="Windows").install("sympy")
    assert change.steps[-1][0] == "torch-env\\Scripts\\python.exe"


def test_a_log_from_portable_comfyui_gets_a_command_for_windows():
    python = {"executable": "D:\\Comfy UI\\python_embeded\\python.exe", "system": "Windows"}
    change = Manager(load(Evidence, {"python": python})).install("numpy<2")
    assert local(change.command) == f"& '{python['executable']}' -s -m pip install 'numpy<2'"


def test_powershell_stops_at_the_first_failure():
    command = fix_for({"manager": "poetry"}, shell="powershell").command
    assert re.fullmatch(r"poetry .* source .*; if \(\$\?\) \{ poetry .* add .* \}", command)


def test_a_mirror_is_used_and_not_shared():
    change = manager({"torch_index": "http://inside/whl/", "manager": "uv-project"}).install(
        "torch", tag="cpu"
    )
    assert 'url = "http://inside/whl/cpu"' in local(change.preparation)
    assert "inside" not in shareable(change.preparation + change.command)


ARM = {"python": {"machine": "aarch64"}, "host": {"jetson": True}}
VISION = {"environment": {"packages": {"torchvision": "0.29.1"}}}


@pytest.mark.parametrize(
    ("installed", "facts", "words"),
    [
        (
            "2.8.0",
            {"libcuda": driver("12.8", "5.2"), "python": {"system": "Windows"}},
            "==2.7.1+cu128",
        ),
        ("2.14.1", {"libcuda": driver("13.0", "11.0"), **ARM}, "==2.14.1+cu130"),
        ("2.14.1", {"libcuda": driver("13.2", "8.7"), **ARM}, "==2.14.1+cu132"),
        ("2.14.1", {"libcuda": driver("12.6", "8.7"), **ARM}, "your JetPack"),
        ("2.14.1", {"host": {"amd_gpus": [{"gfx": "gfx1103"}]}}, "==2.14.1+rocm7.2"),
        ("2.14.1", {"host": {"amd_gpus": [{"gfx": "gfx1031"}]}}, "==2.14.1+rocm7.14"),
        ("2.14.1", {"host": {"pci": [{"vendor": "nvidia", "device": 0x128B}]}}, "newer GPU"),
        (
            "2.16.0",
            {"libcuda": driver("13.2"), **VISION},
            "==2.16.0+cu132 torchvision==0.29.2+cu132",
        ),
        (
            "2.14.1",
            {"libcuda": driver(), "python": {"version": "3.14.1"}, **VISION},
            "Update Python",
        ),
        (
            "2.14.1",
            {"libcuda": driver(), "python": {"version": "3.14.2"}, **VISION},
            "==0.29.1+cu130",
        ),
        ("2.14.1", {"libcuda": driver(), "environment": {"musl": True}}, "with glibc"),
    ],
)
def test_systems_and_cards_with_builds_of_their_own(installed, facts, words):
    assert words in cause("build", torch={**CPU, "version": f"{installed}+cpu"}, **facts).fix


def test_a_missing_dependency_is_installed_within_the_bounds_that_are_asked_for():
    declared = {"torch": ["mpmath; python_version < '3'"], "sympy": ["mpmath (<1.4, >=1.1.0)"]}
    change = Manager(evidence("import", requirements={"declared": declared})).install("mpmath")
    assert change.requirements == ("mpmath<1.4,>=1.1.0",)
