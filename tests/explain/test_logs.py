import json
import textwrap
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernodeck._logs import excerpts
from tests.explain.logs import KINDS, NO_DRIVER, collect_env
from tests.explain.support import explain

FILLER = "".join(
    f"step {n} loss 0.{n * 7919} on cuda:0, GPU warning: none\n" for n in range(14_000)
)


def prefixed(prefix):
    return lambda text: textwrap.indent(text, prefix)


def hard_wrapped(text):
    return "\n".join(
        line[at : at + 37] for line in text.splitlines() for at in range(0, len(line), 37)
    )


PASTES = {
    "colour": lambda text: "\n".join(
        f"\x1b[1;31m{line}\x1b[0m".replace(": ", ":\x1b[0m ") for line in text.splitlines()
    ),
    "torchrun": prefixed("[rank3]: "),
    "vllm": prefixed("(EngineCore_0 pid=812) ERROR 12-25 05:32:55 [core.py:708] "),
    "kubernetes": prefixed("2026-12-25T05:32:55.070481657Z stderr F "),
    "compose": prefixed("worker-1  | "),
    "quoted": prefixed("> "),
    "docker json": lambda text: "\n".join(
        json.dumps({"log": line + "\n", "stream": "stderr"}, separators=(",", ":"))
        for line in text.splitlines()
    ),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "code page": lambda text: ("Größe\n" + text).encode("cp1252", "replace"),
    "deep in a long log": lambda text: f"{FILLER}{text}\n{FILLER}",
}
# What these say is in lines of facts, not in an error. Those are not wrapped, nor looked for
# in the middle of a long log, unless an error is near.
BY_FACTS = (
    "stdlib_shadowed",
    "rosetta_python",
    "cpu_build",
    "wrong_vendor_build",
    "driver_too_old",
    "device_order",
    "libcuda_missing",
)


@pytest.mark.parametrize("code", KINDS)
def test_each_kind_fires_and_its_near_miss_does_not(code):
    fires, near_miss = KINDS[code]
    first = explain(fires).findings[0]
    assert (first.code, first.confidence != "unknown") == (code, True)
    assert code not in [f.code for f in explain(near_miss).findings if f.confidence != "unknown"]


@pytest.mark.parametrize("paste", PASTES)
def test_however_it_was_pasted(paste):
    kinds = [code for code in KINDS if "long" not in paste or code != "stdlib_shadowed"]
    assert [explain(PASTES[paste](KINDS[code][0])).code for code in kinds] == kinds


def test_errors_wrapped_inside_words_and_prefixed():
    kinds = [code for code in KINDS if code not in BY_FACTS]
    wrapped = (prefixed("[rank0]: ")(hard_wrapped(KINDS[code][0])) for code in kinds)
    assert [explain(text).code for text in wrapped] == kinds


def test_collect_env_gives_a_fix_that_fits():
    log = collect_env("2.16.0+cu132", "13.2", True, ["GeForce GTX 1080"], "580.95.05")
    fix = explain(log + "[pip3] torchvision==0.29.2\n").findings[0].fix
    assert "torch==2.14.1+cu126 torchvision==0.29.1+cu126 " in fix


def test_output_cut_short():
    whole = collect_env("2.5.1+cpu", "None")
    assert {explain(whole[:end]).code for end in range(30, len(whole), 9)} == {"cpu_build"}


def test_a_suggested_command_is_not_taken_for_what_is_installed():
    assert explain("Try: pip install torch==2.5.1+cpu\nall is well").findings == ()


def test_text_that_cannot_settle_it_gives_candidates_and_the_command():
    found = explain(NO_DRIVER).findings
    assert {"driver_missing", "container_no_gpu", "no_gpu"} <= {f.code for f in found}
    assert {(f.confidence, f.fix) for f in found} == {("unknown", "kernodeck")}


@pytest.mark.parametrize(
    ("own", "action"), [("2.10 GiB", "free_gpu"), ("23.10 GiB", "change_code")]
)
def test_who_filled_the_memory(own, action):
    log = (
        "CUDA out of memory. GPU 0 has a total capacity of 23.65 GiB of which 12.00 MiB is free. "
        f"Including non-PyTorch memory, this process has {own} memory in use."
    )
    assert explain(log).findings[0].action == action


def test_several_faults_come_in_the_order_of_time():
    log = "\n".join(KINDS[code][0] for code in ("numpy_abi", "driver_stub", "out_of_memory"))
    assert [f.code for f in explain(log).findings] == ["driver_stub", "out_of_memory", "numpy_abi"]


@pytest.mark.parametrize("line", [FILLER, "x" * len(FILLER)], ids=["lines", "one line"])
def test_a_long_log_takes_bounded_memory(line):
    chunks = (line if n != 20 else "CUDA out of memory." for n in range(40))
    tracemalloc.start()
    kept = excerpts.excerpt_of(chunks).lines
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert any("CUDA out of memory." in line for _, line in kept)
    assert peak < 16 << 20


fragments = st.sampled_from(
    [line for pair in KINDS.values() for text in pair for line in text.splitlines()]
)


@given(st.lists(st.tuples(fragments, st.integers(0, 200)), max_size=12))
def test_any_mixture_of_fragments_gets_an_answer(parts):
    found = explain("log\n" + "\n".join(line[:end] for line, end in parts))
    assert all(finding.fix for finding in found.findings)
