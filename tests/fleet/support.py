"""What the tests of `fleet` share."""

import json
import subprocess

from fixtures import simgpu
from tests.support import KERNODECK, ROOT, run, script, valid


def fleet(*arguments, enter=()):
    result = subprocess.run(
        [*enter, KERNODECK, "fleet", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.stderr == ""
    return result.stdout


def verdicts(text):
    data = valid(json.loads(text), "batch")
    return {report["name"]: valid(report)["code"] for report in data["reports"]}


def over_ssh(tmp_path, prelude, *options):
    """`prelude` runs on each node, whose name is in $node."""
    script(tmp_path / "ssh", f'shift $(($# - 2)); node=$1\n{prelude}\nexec sh -c "$2"')
    env = simgpu.variables("healthy-4", COMPUTE_MODE=3)
    env |= {"PATH": f"{tmp_path}:{env['PATH']}", "PYTHONUTF8": "1"}
    return run("fleet", "--quick", "--python", ROOT / ".targets/cuda", *options, env=env).stdout
