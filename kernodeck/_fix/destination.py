"""Keeps the installer in the checked environment, whatever the user's settings say.

Indexes, mirrors, proxies and certificates pass through. A setting that names another place is
overruled where the tool has a way to do that. Where it has none, the fix is refused.
"""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from kernodeck._fix import history, tree
from kernodeck._fix.installer import tool_of
from kernodeck._fix.snapshot import Unusable
from kernodeck._model.change import Arguments
from kernodeck._model.evidence import Evidence
from kernodeck._packages.shell import real_path
from probe_worker import files

TIMEOUT_S = 120
# Variables that name another place or environment, or hide from the installer what is missing.
MISLEADING = (
    *("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "PYTHONPATH"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PIXI_ENVIRONMENT_NAME"),
    *("UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON"),
)
# It prints where the interpreter says that packages go. Before Python 3.10, pip asks distutils,
# which reads setup.cfg and ~/.pydistutils.cfg.
WHERE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json, sysconfig
folders = [sysconfig.get_path(name) for name in ("purelib", "platlib", "scripts")]
if sys.argv[1] == "pip" and sys.version_info < (3, 10) and importlib.util.find_spec("distutils.dist"):
    from distutils.dist import Distribution
    settings = Distribution()
    settings.parse_config_files()
    install = settings.get_command_obj("install")
    install.user, install.prefix = 0, sys.prefix
    install.finalize_options()
    folders += [install.install_lib, install.install_scripts, install.install_data]
print("\\n" + json.dumps(folders))
"""


def variables(evidence: Evidence) -> dict[str, str]:
    prefix, manager = real_path(evidence.python.prefix or ""), evidence.environment.manager
    python = real_path(evidence.python.executable or "")
    env = {name: value for name, value in os.environ.items() if not _is_misleading(name)}
    # A variable overrules every configuration file of pip's, also for the pip that Poetry starts.
    env |= {"PIP_PYTHON": python, "PIP_USER": "false"}
    env["_PIP_RUNNING_IN_SUBPROCESS"] = "1"  # Or pip would start that Python again, without -s.
    env |= {"PYTHONNOUSERSITE": "1", "PYTHONSAFEPATH": "1"}
    env |= {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}  # The user has been asked.
    if manager == "poetry":
        # Poetry prefers what `poetry env use` noted in its folder of environments to the active one.
        nothing = os.path.join(prefix, history.NAME, "no-environments")
        env |= {"VIRTUAL_ENV": prefix, "POETRY_VIRTUALENVS_PATH": nothing}
    if manager == "uv-project":
        # If the settings asked for another Python, uv would delete the environment and its undo.
        env |= {"UV_PROJECT_ENVIRONMENT": prefix, "UV_PYTHON": python}
        env["UV_PYTHON_PREFERENCE"] = "system"
    return env


def _is_misleading(name: str) -> bool:
    """pip reads PIP_target and PIP___TARGET as PIP_TARGET."""
    return name.upper().replace("-", "_").replace("PIP___", "PIP_") in MISLEADING


def confined(steps: Sequence[Arguments], evidence: Evidence) -> list[Arguments]:
    """The steps as they are to be run. It raises `Unusable` if one could install elsewhere."""
    prefix, env = real_path(evidence.python.prefix or ""), variables(evidence)
    project, python = _project(evidence), real_path(evidence.python.executable or "")
    tools = set(map(tool_of, steps))
    _check_python([python, "-c", WHERE, "pip" if "pip" in tools else "other"], prefix, env)
    if any(tool_of(step) in ("uv", "pixi") and "pip" in step[1:4] for step in steps):
        check_uv(evidence)
    if "pixi" in tools:
        pixi = next(step[0] for step in steps if tool_of(step) == "pixi")
        _check_pixi([pixi, "info", "--json", "--manifest-path", project], prefix, env)
    # pip ignores an empty variable, so only its options can cancel what its files say.
    root = os.path.splitdrive(prefix)[0] + os.sep
    here = ("--no-user", "--target=", f"--prefix={prefix}", f"--root={root}")
    return [(*s, *here) if tool_of(s) == "pip" and "install" in s else s for s in steps]


def _project(evidence: Evidence) -> str:
    return real_path(evidence.environment.project or os.curdir)


def _check_python(command: list[str], prefix: str, env: Mapping[str, str]) -> None:
    try:
        folders = json.loads(_answer(command, env).splitlines()[-1])
    except (ValueError, IndexError):
        raise Unusable(f"{command[0]} did not say where it installs packages.") from None
    for folder in folders:
        if not tree.is_inside(folder, prefix):
            raise Unusable(
                f"The installer would write to {os.path.realpath(folder)}, outside this "
                "environment, where no undo would reach. Look for a link to that folder, for "
                "PYTHONHOME, or for an [install] section in setup.cfg or .pydistutils.cfg."
            )


def check_uv(evidence: Evidence) -> None:
    """No option of uv's cancels a `target`, and without its files it would lose the indexes."""
    for path in _uv_files(_project(evidence), variables(evidence)):
        with suppress(TOMLKitError, AttributeError):  # uv itself names a file that it cannot read.
            settings = tomlkit.parse(files.read(str(path)) or "").unwrap()
            if path.name == "pyproject.toml":
                settings = settings.get("tool", {}).get("uv", {})
            for key in {"target", "prefix"}.intersection(settings.get("pip", {}).keys()):
                raise Unusable(
                    f"{path} sets uv's pip.{key}, so uv would install outside this environment. "
                    "Take that line out, and run the command again."
                )


def _uv_files(project: str, env: Mapping[str, str]) -> Iterator[Path]:
    """Every file that uv may take settings from."""
    working = Path(env.get("UV_WORKING_DIR") or env.get("UV_WORKING_DIRECTORY") or "").absolute()
    starts = {working, Path(project).absolute()}
    if named := env.get("UV_CONFIG_FILE"):
        yield from (start / named for start in starts)
        return
    if env.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return
    for start in {(start / env.get("UV_PROJECT", "")).resolve() for start in starts}:
        for folder in (start, *start.parents):
            yield from (folder / "uv.toml", folder / "pyproject.toml")
    homes = [env.get(name) for name in ("XDG_CONFIG_HOME", "APPDATA", "PROGRAMDATA")]
    homes += [os.path.expanduser("~/.config"), "/etc"]
    homes += (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    yield from (Path(home, "uv", "uv.toml") for home in homes if home)


def _check_pixi(command: list[str], prefix: str, env: Mapping[str, str]) -> None:
    try:
        known = json.loads(_answer(command, env))["environments_info"]
        places = {one["name"]: one["prefix"] for one in known}
        place = places[os.path.basename(prefix)]
    except (ValueError, LookupError, TypeError):
        raise Unusable("`pixi info` did not say where pixi keeps this environment.") from None
    if not tree.is_inside(place, prefix):
        raise Unusable(
            f"pixi would install into {place}, and not into this environment. "
            "See its setting detached-environments."
        )


def _answer(command: list[str], env: Mapping[str, str]) -> bytes:
    """What it printed. Nothing, if it could not be run."""
    with suppress(OSError, subprocess.TimeoutExpired):
        ended = subprocess.run(command, env=env, input=b"", capture_output=True, timeout=TIMEOUT_S)
        return ended.stdout
    return b""
