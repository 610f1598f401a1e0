"""Tells uv the indexes that the environment's own package manager would use.

They go in variables, since an address may hold a password and a command line is public.
"""

import ast
import re
import threading
from collections.abc import Mapping
from contextlib import suppress

import tomlkit
from tomlkit.exceptions import TOMLKitError

from kernodeck._fix import destination, manifests
from kernodeck._fix.search.process import capture
from kernodeck._model.evidence import Evidence
from kernodeck._packages.shell import real_path
from probe_worker import files

# An environment without pip gets the one that Python ships, which reads the same files.
PIP_CONFIG = """
import glob, os, runpy, sys
sys.path[:] = filter(None, sys.path)
sys.path += glob.glob(os.path.join(os.path.dirname(os.__file__), "ensurepip", "_bundled", "pip-*"))
sys.argv[1:] = ["config", "list"]
runpy.run_module("pip", run_name="__main__")
"""
SECTIONS = ("global", "install", ":env:")  # Each overrules those before it.
FROM_PIP = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "constraint": "UV_CONSTRAINT",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}
TRUE = ("1", "true", "yes", "on")


def for_uv(evidence: Evidence, cancel: threading.Event) -> tuple[dict[str, str], list[str]]:
    """The variables and the options."""
    env, manager = destination.variables(evidence), evidence.environment.manager
    if manager in ("uv", "uv-project"):
        destination.check_uv(evidence)
        return env, []
    if manager in ("poetry", "pixi"):
        return env | _of_the_manifest(evidence), ["--no-config"]
    pip = _pips_settings(evidence, env, cancel)
    env |= {FROM_PIP[key]: value for key, value in pip.items() if key in FROM_PIP}
    if "find-links" in pip:
        env["UV_FIND_LINKS"] = ",".join(pip["find-links"].split())
    if env.get("UV_KEYRING_PROVIDER") not in ("subprocess", "disabled"):
        env.pop("UV_KEYRING_PROVIDER", None)
    options = ["--no-config", "--index-strategy=unsafe-best-match"]  # As pip, it takes the best.
    return env, [*options, "--no-index"] if pip.get("no-index", "").lower() in TRUE else options


def _pips_settings(
    evidence: Evidence, env: Mapping[str, str], cancel: threading.Event
) -> dict[str, str]:
    python = real_path(evidence.python.executable or "")
    listed = capture([python, "-c", PIP_CONFIG], env, destination.TIMEOUT_S, cancel).output
    found = {}
    for section in SECTIONS:
        for key, value in re.findall(rf"^{section}\.([\w-]+)=(['\"].+['\"])$", listed, re.M):
            found[key] = ast.literal_eval(value).replace("\n", " ").strip()
    return {key: value for key, value in found.items() if value}


def _of_the_manifest(evidence: Evidence) -> dict[str, str]:
    path = manifests.files_of(evidence.environment)[0]
    with suppress(TOMLKitError, AttributeError, TypeError):  # Its own tool will name the fault.
        root = tomlkit.parse(files.read(path) or "").unwrap()
        tool = root.get("tool", {})
        pixi = tool.get("pixi", root).get("pypi-options", {})
        sources = [s for s in tool.get("poetry", {}).get("source", ()) if s.get("url")]
        primary = [s["url"] for s in sources if s.get("priority", "primary") == "primary"]
        default = [pixi["index-url"]] if "index-url" in pixi else []
        extra = [*pixi.get("extra-index-urls", ()), *primary[:-1]]
        found = {"UV_DEFAULT_INDEX": default or primary[-1:], "UV_INDEX": extra}
        return {name: " ".join(urls) for name, urls in found.items() if urls}
    return {}
