"""Each example under docs/examples, held against its real tool."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures import simgpu
from fixtures.clusters import lacking
from tests.health.serving import serving
from tests.support import KERNODECK, ROOT, TORCH_PYTHON, script, simulator

pytestmark = [pytest.mark.rig, simulator]
EXAMPLES = ROOT / "docs/examples"
BIN = Path(sys.executable).parent


def accepts(program, *arguments, **options):
    if reason := lacking(str(program)):
        pytest.skip(reason)
    result = subprocess.run(
        [program, *arguments], capture_output=True, text=True, timeout=120, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def here(name, tmp_path):
    """The example, with this machine's paths."""
    text = (EXAMPLES / name).read_text().replace("/opt/kernodeck/bin/kernodeck", KERNODECK)
    text = text.replace("/opt/env", TORCH_PYTHON).replace(
        "/usr/bin/scontrol", f"{tmp_path}/scontrol"
    )
    text = text.replace("/usr/bin/logger", script(tmp_path / "logger", 'echo "$@" >&2'))
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_promtool_accepts_the_metrics_and_the_rules(tmp_path):
    with serving(tmp_path, fault="alloc=214") as server:
        assert server.becomes(503, "ecc_error")
        metrics = server.get("/metrics")[1]
    assert accepts("promtool", "check", "metrics", input=metrics) == ""
    assert "9 rules" in accepts("promtool", "check", "rules", EXAMPLES / "alerts.yaml")
    used = re.findall(r"kernodeck_\w+", (EXAMPLES / "alerts.yaml").read_text())
    assert [name for name in used if f"\n{name}" not in metrics] == []


def test_a_dead_exporter_raises_an_alert(tmp_path):
    assert "SUCCESS" in accepts("promtool", "check", "config", EXAMPLES / "prometheus.yaml")

    def case(values, alert):
        firing = {"labels": "{}", "value": 1}
        count = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
        return {
            "interval": "1m",
            "input_series": [{"series": 'up{job="kernodeck", instance="n1"}', "values": values}],
            "promql_expr_test": [
                {"expr": count, "eval_time": "2m", "exp_samples": []},
                {"expr": count, "eval_time": "25m", "exp_samples": [firing]},
            ],
        }

    cases = [case("1 1 1 0x30", "GpuExporterDown"), case("1 1 1 stale", "GpuExportersAbsent")]
    tests = {"rule_files": [str(EXAMPLES / "alerts.yaml")], "tests": cases}
    (tmp_path / "tests.yaml").write_text(json.dumps(tests))
    assert "SUCCESS" in accepts("promtool", "test", "rules", tmp_path / "tests.yaml")


@pytest.mark.parametrize(("scenario", "status"), [("healthy-4", 0), ("one-off-the-bus-of-4", 1)])
def test_the_rule_for_node_problem_detector(scenario, status, tmp_path):
    config = json.loads(here("node-problem-detector.json", tmp_path).read_text())
    (rule,), plugin = config["rules"], config["pluginConfig"]
    ours = float(rule["args"][rule["args"].index("--timeout") + 1])
    limits = [rule["timeout"], plugin["timeout"], plugin["invoke_interval"]]
    of_the_rule, overall, interval = (float(limit.removesuffix("s")) for limit in limits)
    assert ours + 2 < of_the_rule <= overall < interval
    assert rule["condition"] in (condition["type"] for condition in config["conditions"])
    env = {**simgpu.variables(scenario), "XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run([rule["path"], *rule["args"]], env=env, capture_output=True, timeout=60)
    assert (result.returncode, len(result.stdout) <= plugin["max_output_length"]) == (status, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="Buildah needs root here")
def test_an_image_takes_in_only_what_is_installed(tmp_path):
    clone = tmp_path / "clone"
    wanted = ["LICENSE", "README.md", "kernodeck/a.py", "probe_worker/a.py", "pyproject.toml"]
    for name in (*wanted, ".env", ".targets/cuda/a", "kernodeck/__pycache__/a.pyc"):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).touch()
    shutil.copy(ROOT / ".dockerignore", clone)
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    store = ("--storage-driver=vfs", f"--root={tmp_path}/store", f"--runroot={tmp_path}/run")
    output = tmp_path / "image"
    options = ("--isolation=chroot", f"--output={output}", f"--file={tmp_path}/Dockerfile")
    accepts("buildah", *store, "build", *options, clone)
    files = (path for path in output.rglob("*") if path.is_file())
    assert sorted(str(path.relative_to(output)) for path in files) == wanted


@pytest.mark.parametrize("name", ["pod.yaml", "daemonset.yaml"])
def test_kubernetes_schemas(name):
    assert "passed for resource" in accepts(
        BIN / "kubernetes-validate", "--strict", EXAMPLES / name
    )


def test_the_systemd_unit(tmp_path):
    assert "kernodeck.service" not in accepts(
        "systemd-analyze", "verify", here("kernodeck.service", tmp_path)
    )


@pytest.mark.parametrize(("scenario", "drained"), [("healthy-4", False), ("one-bad-of-4", True)])
def test_the_prolog(scenario, drained, tmp_path):
    accepts("shellcheck", EXAMPLES / "prolog.sh")
    script(tmp_path / "scontrol", 'echo "$@"')
    env = {
        **simgpu.variables(scenario),
        "PATH": "",
        "SLURMD_NODENAME": "n1",
        "XDG_RUNTIME_DIR": str(tmp_path),
    }
    result = subprocess.run(
        ["/bin/sh", here("prolog.sh", tmp_path)],
        env=env,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (result.returncode, "State=DRAIN Reason=ecc_error GPU 2" in result.stdout) == (
        drained,
        drained,
    )


@pytest.mark.parametrize(
    ("scenario", "drained"), [("healthy", False), ("one-needs-reset-of-4", True)]
)
def test_a_prolog_whose_interpreter_is_gone_says_so(scenario, drained, tmp_path):
    script(tmp_path / "scontrol", 'echo "$@"')
    prolog = here("prolog.sh", tmp_path)
    prolog.write_text(prolog.read_text().replace(TORCH_PYTHON, "/no/such/env"))
    env = {**simgpu.variables(scenario), "PATH": "", "XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run(
        ["/bin/sh", prolog], env=env, capture_output=True, text=True, timeout=60
    )
    assert "interpreter_not_found" in result.stderr
    assert (result.returncode, "Reason=gpu_needs_reset" in result.stdout) == (drained, drained)


def test_a_broken_kernodeck_does_not_make_the_prolog_drain(tmp_path):
    prolog = here("prolog.sh", tmp_path)
    result = subprocess.run(["/bin/sh", prolog], env={"PYTHONHOME": "/none"}, capture_output=True)
    assert (result.returncode, b"the GPUs were not checked" in result.stderr) == (0, True)
