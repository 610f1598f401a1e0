"""What the tests of `kernodeck fix` share."""

import hashlib
import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys

from fixtures import package_index
from tests.fix import releases
from tests.snapshots import steady
from tests.support import KERNODECK, script, valid

SYMPY = {"sympy/__init__.py": "", "sympy/core.py": "# 1.14"}
TORCH_NEEDS = ["typing-extensions>=4.10.0", "sympy>=1.13.3"]
INSTALL_SYMPY = 'cp -R "$STOCK"/sympy* "$SITE"'


def unpack(folder, *about):
    for path, data in package_index.distribution(*about).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


class Broken:
    """Its installer is a shell script, so that a test can make it fail, hang or do harm."""

    stdin = subprocess.DEVNULL

    def __init__(self, prefix, home, index):
        self.prefix, self.home, self.site = prefix, home, prefix / package_index.SITE
        self.command = [KERNODECK, "fix", "--python", str(prefix), "--device=cpu", "--timeout=120"]
        unpack(home / "stock", "sympy", "1.14.0", SYMPY)
        unpack(home / "stock", "typing_extensions", "4.15.0", {"typing_extensions.py": ""})
        self.env = {
            **os.environ,
            "PATH": f"{home}{os.pathsep}{os.defpath}",
            "PIP_NO_INDEX": "1",  # Whatever goes wrong, no real installer reaches an index.
            "UV_DEFAULT_INDEX": index,  # The trials' own uv is the real one.
            "UV_CACHE_DIR": str(home / "cache"),
            "PYTHONUTF8": "1",
            "STOCK": str(home / "stock"),
            "SITE": str(self.site),
        }
        self.installer(INSTALL_SYMPY)

    def add(self, *about):
        unpack(self.site, *about)

    def installer(self, body):
        script(self.home / "uv", f'echo "$@" >> {shlex.quote(str(self.home / "calls"))}\n{body}')

    @property
    def calls(self):
        calls = self.home / "calls"
        return calls.read_text(errors="replace").splitlines() if calls.exists() else []

    def start(self, *options):
        pipes = {"stdin": self.stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A test run in a shell's background inherits SIGINT as ignored, which kernodeck respects.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen([*self.command, *options], env=self.env, text=True, **pipes)

    def text(self, *options):
        with self.start(*options) as process:
            output, errors = process.communicate(timeout=300)
        assert errors == ""
        return steady(f"{output}[exit {process.returncode}]", self.home)

    def fix(self, *options):
        """The JSON, with what was said on standard error under `said`."""
        with self.start("--json", *options) as process:
            output, errors = process.communicate(timeout=300)
        assert output, errors
        result = valid(json.loads(output), "fix")
        assert process.returncode == result["exit_code"]
        return {**result, "said": errors}


class Real(Broken):
    """Its torch needs a later sympy, which brings mpmath. Real pip or uv installs from `index`."""

    def __init__(self, prefix, home, index, pip):
        super().__init__(prefix, home, index)
        (home / "uv").unlink()
        self.python, self.index = prefix / "bin/python", index
        (self.site / "pip.pth").write_text(f"{pip}\n")
        self.env = {
            "PATH": os.pathsep.join([str(home), os.defpath]),
            "HOME": str(home),
            "PYTHONUTF8": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": index,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_DEFAULT_INDEX": index,
        }
        self.add("torch", "2.14.1+cpu", package_index.torch_files("cpu"), TORCH_NEEDS)
        self.add("typing_extensions", "4.15.0", {"typing_extensions.py": ""})
        self.add("sympy", "1.12", {**SYMPY, "sympy/core.py": "# 1.12", "sympy/lazy.py": ""})

    def use_uv(self):
        (self.prefix / ".lock").touch()
        (self.home / "uv").symlink_to(os.path.join(os.path.dirname(sys.executable), "uv"))
        with (self.prefix / "pyvenv.cfg").open("a") as settings:
            settings.write("uv = 0.9.0\n")

    def run(self, *arguments):
        subprocess.run([self.python, *arguments], env=self.env, check=True, timeout=120)

    def install(self, *arguments):
        self.run("-m", "pip", "install", "-q", *arguments)

    def answer(self, keys):
        """The exit status and the text of a fix on a terminal."""
        ours, theirs = pty.openpty()
        os.write(ours, keys)
        streams = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": theirs}
        ended = subprocess.run(self.command, env=self.env, timeout=300, text=True, **streams)
        return ended.returncode, ended.stdout + os.read(ours, 1 << 16).decode()

    def holders_of(self, text):
        """The files with this content, anywhere in the environment."""
        paths = (path for path in self.prefix.rglob("*") if path.is_file())
        return [
            path for path in paths if not path.is_symlink() and path.read_bytes() == text.encode()
        ]


class App(Real):
    """A sound environment that uv manages, to which `has` adds releases and a program."""

    def __init__(self, prefix, home, index, pip):
        super().__init__(prefix, home, index, pip)
        shutil.rmtree(self.site / "sympy-1.12.dist-info")
        self.add("sympy", "1.14.0", SYMPY)
        self.command = self.command[:4]
        self.use_uv()

    def has(self, *pins, script):
        for pin in ("hub==2.6", "util==2.2", *pins):
            self.add(*releases.about(pin))
        (self.home / "app.py").write_text(script)
        self.files = files_of(self.prefix)
        return self

    def mend(self, *options, command=("app.py",)):
        result = self.fix("--yes", "--details", *options, "--", *command)
        assert not (self.prefix / ".kernodeck-undo/trial").exists()
        changes = result["changes"]
        result["new"] = {p["name"]: p["after"] for c in changes for p in c["packages"]}
        result["trials"] = [(t["kind"], t["result"]) for c in changes for t in c["trials"]]
        return result

    @property
    def runs(self):
        return len((self.home / "runs").read_text())

    @property
    def is_unchanged(self):
        return files_of(self.prefix) == self.files


def files_of(folder):
    """Every file's content and every link's target, less the undo itself and bytecode."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".kernodeck-undo", "__pycache__")]
        for path in (os.path.join(parent, name) for name in (*folders, *names)):
            if os.path.islink(path):
                found[path] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[path] = hashlib.sha256(file.read()).hexdigest()
            else:
                found[path] = "folder"
    return found
