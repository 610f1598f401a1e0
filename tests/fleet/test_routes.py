"""`--via`, and the options that choose a way to the nodes."""

import json
import os
import resource
import sys

import pytest

from tests.support import fake, run, script, valid

ON_THE_CPU = ("--device=cpu", "--python", sys.executable, "--json")


def codes(result):
    return {r["name"]: r["code"] for r in valid(json.loads(result.stdout), "batch")["reports"]}


def test_a_wrapper_gets_each_name_and_its_other_words_as_they_are(tmp_path):
    body = f'printf %s "$2" > {tmp_path}/$1; [ $1 = b ] && exit 127; shift 2; exec "$@"'
    wrapper = script(tmp_path / "enter", body)
    via = f"{wrapper} {{node}} '%h $(true) {{x}} {{node}};'"
    result = run("fleet", "--nodes=a,b,ssh", "--via", via, *ON_THE_CPU, env=fake())
    assert codes(result) == {"a": "cpu_ok", "b": "interpreter_not_found", "ssh": "cpu_ok"}
    assert (tmp_path / "a").read_text() == "%h $(true) {x} a;"


def test_a_wrapper_around_ssh_has_its_command_quoted(tmp_path):
    wrapper = script(tmp_path / "ssh", 'shift; exec sh -c "$*"')
    result = run("fleet", "--nodes=a", "--via", f"{wrapper} {{node}}", *ON_THE_CPU, env=fake())
    assert codes(result) == {"a": "cpu_ok"}


def test_no_network_is_tested_with_one_node_left(tmp_path):
    wrapper = script(tmp_path / "enter", '[ $1 = b ] && exit 127; shift; exec "$@"')
    options = ("--nodes=a,b", "--via", f"{wrapper} {{node}}", "--network", *ON_THE_CPU)
    result = run("fleet", *options, env=fake())
    assert codes(result) == {"a": "not_checked", "b": "interpreter_not_found"}
    assert json.loads(result.stdout)["network"]["verdict"] == "incomplete"
    assert result.returncode == 3


@pytest.mark.parametrize("form", ["text", "markdown", "junit", "prometheus"])
def test_a_torch_without_gloo_in_every_form(form, tmp_path):
    wrapper = script(tmp_path / "enter", 'shift; exec "$@"')
    options = ("--nodes=a,b", "--via", f"{wrapper} {{node}}", "--network", *ON_THE_CPU[:-1])
    result = run("fleet", *options, "--format", form, env=fake())
    assert (result.returncode, result.stderr, "not_checked" in result.stdout) == (1, "", True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--nodes=a", "--via=env"], "--via needs {node}"),
        (["--nodes=a", "--via=absent {node}"], "'absent' of --via was not found"),
        (["--via=env {node}", "--slurm"], "--slurm cannot go with --via"),
        (["--kubernetes=app=x"], "there is no kubectl on PATH"),
        (["--kubernetes="], "needs a label selector"),
        (["--kubernetes=app=x", "--nodes=a"], "takes no names"),
        (["--kubernetes=app=x", "--kubectl-option=delete"], "global options"),
        (["--nodes=a", "--container=x"], "need --kubernetes"),
        (["--nodes=a", "--via=/bin/false {node}", "--network"], "at least two nodes"),
        (["--nodes=a,b", "--network", "--device=mps"], "or --device cpu"),
        (["--nodes=a[1-99]", "--via=/bin/false {node}", "--network"], "limit on open files"),
    ],
)
def test_refusals(options, words, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    result = run("fleet", *options, env={"PATH": str(tmp_path)}, preexec_fn=few_files)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def pods(name):
    pod = {"metadata": {"name": name, "namespace": "ml"}, "spec": {"containers": [{"name": "x"}]}}
    pod["status"] = {"phase": "Running"}
    return json.dumps({"items": [pod]})


@pytest.mark.parametrize("answer", ["", "[]", '{"items": [{}]}', pods("--help"), pods("a;true")])
def test_an_answer_that_is_no_list_of_pods(answer, tmp_path):
    script(tmp_path / "kubectl", f"echo '{answer}'")
    result = run("fleet", "--kubernetes=a=b", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert (result.returncode, "not a list of pods" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("error: words that no release has had yet", "node_unreachable"),
        ("", "node_unreachable"),
        ("command terminated with exit code 1", "interpreter_broken"),
        ("error: Internal error occurred: OCI runtime exec failed: no sh", "interpreter_broken"),
        ("Error from server (Forbidden): cannot create resource pods/exec", "not_checked"),
    ],
)
def test_a_failure_is_kubectls_own_unless_the_pod_was_reached(words, code, tmp_path):
    body = f"[ $1 = get ] && echo '{pods('a')}' && exit; echo '{words}' >&2; exit 1"
    script(tmp_path / "kubectl", body)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert codes(run("fleet", "--kubernetes=a=b", "--json", env=path)) == {"a": code}
