"""Install commands for whatever manages the environment, so that the change stays."""

from kernodeck._diagnose.fixes.shell import Commands, Secret, Word
from kernodeck._diagnose.fixes.wheels import Wheel
from kernodeck._model.evidence import Evidence

INDEX = "https://download.pytorch.org/whl/"
NEW_VENV = "torch-env"
COMPANIONS = ("torchvision", "torchaudio")
CONDA_TORCH = ("pytorch", "pytorch-cpu", "pytorch-gpu", "libtorch", *COMPANIONS, "cpuonly")


class Manager:
    def __init__(self, evidence: Evidence) -> None:
        self._e, self._env = evidence, evidence.environment
        self._commands = Commands(evidence)
        self._project = Secret(self._env.project or ".", ".")

    def install_wheel(self, wheel: Wheel, companions: tuple[str, ...]) -> tuple[str, str]:
        """The command, and what to do before it, if anything.

        Each pin carries the build's tag: without it, the installed build would satisfy it.
        """
        tagged = bool(wheel.tag) and self._e.python.machine not in ("aarch64", "arm64")
        suffix = f"+{wheel.tag}" if tagged else ""  # Companions for Arm are published untagged.
        versions = {"torch": wheel.name} | {p: f"{wheel.companion(p)}{suffix}" for p in companions}
        conda_owned = [name for name in CONDA_TORCH if name in self._env.conda_packages]
        if self._env.manager == "pixi" and (wheel.tag or conda_owned):
            # `pixi add` cannot name an index.
            index = f', index = "{INDEX}{wheel.tag}"' if wheel.tag else ""
            lines = (f'{name} = {{ version = "=={v}"{index} }}' for name, v in versions.items())
            edit = " In pixi's manifest, take out any conda PyTorch packages." * bool(conda_owned)
            edit += f" Set these under pypi-dependencies first: {'; '.join(lines)}"
            return self._commands.run("pixi", "install", *self._pixi()), edit
        # The tables describe PyTorch's wheels, not conda's builds, so a wheel replaces those.
        remove = (self._env.conda_tool, "remove", *self._prefix(), "--force", *conda_owned)
        steps = [self._commands.run(*remove)] if conda_owned else []
        again = wheel.name == self._e.torch.version or bool(companions and wheel.tag and not tagged)
        pins = (f"{name}=={version}" for name, version in versions.items())
        return self._commands.chain(*steps, self.install(*pins, tag=wheel.tag, again=again)), ""

    def install(self, *pins: str, tag: str | None = None, again: bool = False) -> str:
        """Install Python packages, from PyTorch's index for `tag` if there is one."""
        run, manager, project = self._commands.run, self._env.manager, self._project
        name, url = f"pytorch-{tag}", f"{INDEX}{tag}"
        if manager == "uv-project":
            # This writes the index into pyproject.toml. `uv run` undoes any install by hand.
            options = [*(("--index", f"{name}={url}") if tag else ()), *["--reinstall"] * again]
            return run("uv", "add", "--project", project, *pins, *options)
        if manager == "poetry":
            source = run("poetry", "-C", project, "source", "add", "--priority=explicit", name, url)
            add = run("poetry", "-C", project, "add", *(("--source", name) if tag else ()), *pins)
            return self._commands.chain(source, add) if tag else add
        if manager == "pixi":
            return run("pixi", "add", *self._pixi(), "--pypi", *pins)
        options = [*(("--index-url", url) if tag else ()), *["--force-reinstall"] * again]
        return self.pip_install(*pins, *options)

    def pip_install(self, *words: str) -> str:
        """Change the environment itself, leaving any project's settings alone."""
        commands, env = self._commands, self._env
        python = commands.python
        if env.manager in ("uv", "uv-project") or (env.manager == "pixi" and self._lacks_pip):
            prefix = ("pixi", "exec") if env.manager == "pixi" else ()
            return commands.run(*prefix, "uv", "pip", "install", "--python", python, *words)
        if env.externally_managed:  # pip refuses to change the system's Python.
            create = commands.run(python, "-m", "venv", "--system-site-packages", NEW_VENV)
            install = commands.run(f"{NEW_VENV}/bin/python", "-m", "pip", "install", *words)
            return commands.chain(create, install)
        steps = [commands.run(python, "-m", "ensurepip")] if self._lacks_pip else []
        return commands.chain(*steps, commands.run(python, "-m", "pip", "install", *words))

    def conda_install(self, *specs: str) -> str:
        if self._env.manager == "pixi":
            return self._commands.run("pixi", "add", *self._pixi(), *specs)
        return self._commands.run(self._env.conda_tool, "install", *self._prefix(), *specs)

    @property
    def _lacks_pip(self) -> bool:
        return self._e.probes.get("environment") == "ok" and "pip" not in self._env.packages

    def _prefix(self) -> tuple[Word, ...]:
        prefix = self._e.python.prefix
        return ("--prefix", Secret(prefix, "ENVIRONMENT")) if prefix else ()

    def _pixi(self) -> tuple[Word, ...]:
        return ("--manifest-path", self._project)
