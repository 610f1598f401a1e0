"""Real torch raises the errors of ranks and builds, and `explain` must name each."""

import json
import subprocess
import sys

import pytest

from fixtures import environments
from tests.explain.support import explain

PROGRAM = r"""
import json, os, traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils import cpp_extension
from torch.utils.checkpoint import checkpoint

SHORT = timedelta(seconds=0.3)
raised = {}


def raises(function):
    try:
        function()
    except Exception:
        raised[function.__name__] = traceback.format_exc()


def two_ranks():
    store = dist.HashStore()
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda rank: dist.ProcessGroupGloo(store, rank, 2), range(2)))


@raises
def no_group():
    dist.get_rank()


@raises
def no_launcher():
    dist.init_process_group("gloo")


@raises
def no_mpi():
    dist.init_process_group("mpi")


@raises
def no_port():
    dist.init_process_group("gloo", init_method="tcp://127.0.0.1", rank=0, world_size=1)


@raises
def absent_rank():
    groups = two_ranks()
    groups[0].recv([torch.ones(1)], 1, 0).wait(SHORT)


@raises
def absent_at_barrier():
    groups = two_ranks()
    groups[0].monitored_barrier(SHORT)


@raises
def peer_gone():
    groups = two_ranks()
    groups.pop()
    groups[0].recv([torch.ones(1)], 1, 0).wait(timedelta(seconds=60))


@raises
def no_interface():
    dist.ProcessGroupGloo.create_device(interface="absent0")


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


@raises
def twice():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


class Layers(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.a, self.b, self.run = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), forward

    def forward(self, x):
        return self.run(self, x)


def train(forward):
    model = DistributedDataParallel(Layers(forward))
    for _ in range(2):
        model(torch.ones(2, requires_grad=True)).sum().backward()


@raises
def unused():
    train(lambda m, x: m.a(x))


@raises
def ready_twice():
    def again(layer, x):
        return checkpoint(layer, x, use_reentrant=True)

    train(lambda m, x: again(m.a, again(m.a, m.b(x))))


@raises
def saved_on_a_gpu():
    torch.serialization.default_restore_location(torch.ones(1).storage(), "cuda:0")


@raises
def no_toolkit():
    cpp_extension.CUDA_HOME = None
    cpp_extension._join_cuda_home("bin")


@raises
def no_ninja():
    os.environ["PATH"] = ""
    cpp_extension.verify_ninja_availability()


print(json.dumps(raised))
"""
EXPECTED = {
    "no_group": ("rendezvous_failed", "init_process_group"),
    "no_launcher": ("rendezvous_failed", "torchrun"),
    "no_mpi": ("rendezvous_failed", "gloo"),
    "no_port": ("rendezvous_failed", "PORT"),
    "twice": ("rendezvous_failed", "is_initialized"),
    "absent_rank": ("collective_timeout", "timeout"),
    "absent_at_barrier": ("collective_timeout", "rank 1"),
    "peer_gone": ("network_failed", "other ranks"),
    "no_interface": ("network_failed", "GLOO_SOCKET_IFNAME"),
    "unused": ("unused_parameters", "find_unused_parameters=True"),
    "ready_twice": ("unused_parameters", "use_reentrant=False"),
    "saved_on_a_gpu": ("no_gpu", "map_location"),
    "no_toolkit": ("toolkit_missing", "CUDA_HOME"),
    "no_ninja": ("compiler_missing", "ninja"),
}
WATCHDOG = (
    "[rank0]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE) ran for 600001 milliseconds\n"
)
PIP = "  error: subprocess-exited-with-error\n{}\n  ERROR: Failed building wheel for {}\n"
NEEDS_A_GPU = (
    'Traceback (most recent call last):\n  File "{}", line 3, in <module>\n'
    "RuntimeError: No supported gpu backend found!\n"
)


def first(log):
    return explain(log).findings[0]


@pytest.mark.skipif(sys.platform != "linux", reason="the environments are Linux's")
@pytest.mark.parametrize(
    "name", ["cuda", *(pytest.param(n, marks=pytest.mark.rig) for n in ("oldest", "models"))]
)
def test_what_real_torch_raises_is_named(name, tmp_path):
    (tmp_path / "job.py").write_text(PROGRAM)
    done = subprocess.run(
        [environments.python_of(name), tmp_path / "job.py"],
        env={"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    raised = json.loads(done.stdout.splitlines()[-1])
    assert set(raised) == set(EXPECTED)
    for case, (code, words) in EXPECTED.items():
        found = first(raised[case])
        assert (found.code, words in found.next_step) == (code, True), raised[case]
        assert found.confidence != "unknown"


def test_a_ranks_own_error_outranks_the_timeout_of_another():
    own = (
        "[rank1]: Traceback (most recent call last):\n"
        '[rank1]:   File "/app/train.py", line 3, in <module>\n[rank1]: KeyError: 7\n'
    )
    assert first(WATCHDOG).code == "collective_timeout"
    assert first(WATCHDOG + own).code == "program_failed"


def test_the_launchers_summary_does_not_hide_a_timeout():
    summary = (
        "Traceback (most recent call last):\n"
        '  File "/v/lib/python3.12/site-packages/torch/distributed/launcher/api.py", line 9, in f\n'
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
        "train.py FAILED\n  exitcode  : -6 (pid: 7)\n  traceback : Signal 6 (SIGABRT) received\n"
    )
    assert first(WATCHDOG + summary).code == "collective_timeout"


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("a.cu(3): error: identifier x is undefined", "compile_failed", "flash-attn"),
        ("", "compile_failed", "flash-attn"),
        ("nvcc fatal : Unsupported gpu architecture 'compute_120'", "toolkit_mismatch", "12.8"),
        ("nvcc fatal : Unsupported gpu architecture 'compute_35'", "toolkit_mismatch", "11.8"),
        ("a.c:1:9: fatal error: cuda.h: No such file or directory", "toolkit_missing", "CUDA_HOME"),
        ("a.c:1:9: fatal error: Python.h: No such file or directory", "compiler_missing", "-dev"),
    ],
)
def test_the_compilers_line_decides_inside_a_failed_install(line, code, words):
    found = first(PIP.format(line, "flash-attn"))
    assert (found.code, found.severity, words in found.next_step) == (code, "error", True)


def test_a_private_projects_name_and_source_stay_out_of_what_is_shared():
    found = first(PIP.format("secret.cpp:3:1: error: 'secret' was not declared", "secret-ops"))
    assert found.code == "compile_failed"
    assert "secret" not in f"{found.summary} {found.next_step}"
    assert "secret.cpp" in found._local.summary


def test_a_builds_feature_tests_may_fail():
    log = (
        "/tmp/t/test.c:1:10: fatal error: libaio.h: No such file or directory\n"
        "/usr/bin/ld: cannot find -laio: No such file or directory\n"
        "collect2: error: ld returned 1 exit status\n"
    )
    assert explain(log).findings == ()


@pytest.mark.parametrize(
    ("path", "code", "confidence"),
    [
        ("/content/train.py", "no_gpu", "likely"),
        (r"C:\Users\u\v\Lib\site-packages\lightning\a.py", "cpu_build", "likely"),
        ("/srv/train.py", "cpu_build", "unknown"),
    ],
)
def test_where_a_program_ran_tells_why_it_had_no_gpu(path, code, confidence):
    found = first(NEEDS_A_GPU.format(path))
    assert (found.code, found.confidence) == (code, confidence)
