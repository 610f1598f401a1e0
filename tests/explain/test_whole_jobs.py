"""Several files, a folder, compressed logs and notebooks, through the real command."""

import bz2
import gzip
import json
import lzma

import pytest

from tests.explain.support import OOM, PEER, XID_79, of_rank, steps, traceback, uncaught
from tests.support import run, valid

BUG = uncaught("NameError: name 'batch' is not defined")


def job(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def explained(*paths):
    data = valid(json.loads(run("explain", *paths, "--json").stdout), "explanation")
    return data, " ".join(run("explain", *paths).stdout.split())


def at(second, node, text):
    return "".join(
        f"2026-12-31T10:00:{second:02}Z {node} python[7]: {line}\n" for line in text.splitlines()
    )


def test_the_first_rank_and_node_are_named_and_the_like_ones_folded(tmp_path):
    logs = {f"rank{n}_log": at(9, f"gpu{n // 4}", uncaught(PEER)) for n in range(12)}
    logs |= {"rank10_log": at(2, "gpu2", BUG), "rank3_log": at(4, "gpu0", BUG)}
    data, text = explained(job(tmp_path, **logs, train_py=f"print({OOM!r})"))
    assert [(f["code"], f["rank"], f["line"]) for f in data["findings"]] == [
        ("program_failed", 10, 4)
    ]
    assert data["job"]["files"] == 12
    assert (data["job"]["ranks_alike"], data["job"]["advice"]) == ([3], "change_code")
    assert data["job"]["ranks_affected"] == [0, 1, 2, 4, 5, 6, 7, 8, 9, 11]
    assert "rank 10 on node gpu2. Rank 3 failed in the same way." in text
    assert "rank10.log:4: NameError" in text
    assert "gpu2" not in json.dumps(data)


def test_a_kernel_log_beside_the_jobs_log_says_which_node_to_leave_out(tmp_path):
    failure = of_rank(5, uncaught("RuntimeError: CUDA error: unspecified launch failure"))
    kernel = f"Dec 31 10:00:01 gpu7 kernel: {XID_79}\n"
    data, text = explained(job(tmp_path, job_err=failure, syslog=kernel))
    assert (data["code"], data["job"]["advice"]) == ("gpu_lost", "leave_node_out")
    assert "Leave the node gpu7 out" in text


def test_a_preempted_job_is_to_be_run_again(tmp_path):
    said = (
        "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***"
    )
    job(tmp_path, a_out=steps(30), a_err=said, b_err="")
    data, _ = explained(tmp_path / "a.out", tmp_path / "a.err", tmp_path / "b.err")
    assert (data["code"], data["job"]["advice"], data["job"]["files"]) == (
        "job_cancelled",
        "run_again",
        2,
    )


def test_without_times_no_file_is_said_to_be_first(tmp_path):
    data, text = explained(job(tmp_path, a_log=BUG, b_log=uncaught(OOM)))
    assert {f["code"] for f in data["findings"]} == {"program_failed", "out_of_memory"}
    assert (data["job"]["is_order_known"], "no times" in text) == (False, True)


def test_an_error_in_one_file_is_a_warning_if_the_other_shows_a_good_end(tmp_path):
    data, _ = explained(
        job(tmp_path, a_err=traceback(OOM), a_out=steps(9) + "{'train_runtime': 9}\n")
    )
    assert [finding["severity"] for finding in data["findings"]] == ["warning"]


@pytest.mark.parametrize(("name", "module"), [("a.log.gz", gzip), ("a.bz2", bz2), ("a", lzma)])
def test_a_compressed_log_is_read_as_a_plain_one(name, module, tmp_path):
    (tmp_path / name).write_bytes(module.compress((steps(5) + BUG).encode("utf-16")))
    found = json.loads(run("explain", tmp_path / name, "--json").stdout)["findings"]
    assert [(finding["code"], finding["line"]) for finding in found] == [("program_failed", 9)]


@pytest.mark.parametrize("name", ["a.log.gz", "a.log.bz2", "a.log.xz", "a.log.zst"])
def test_a_damaged_archive_is_named(name, tmp_path):
    job(tmp_path, b_log=BUG)
    (tmp_path / name).write_bytes(gzip.compress(b"log " * 999)[:12] + b"\xff" * 99)
    result = run("explain", tmp_path)
    assert (result.returncode, name in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_is_what_its_cells_printed(indent, tmp_path):
    trace = [
        "\x1b[0;31mKeyError\x1b[0m          Traceback (most recent call last)",
        "Cell \x1b[0;32mIn[2], line 2\x1b[0m\n      1 rows = {}\n----> 2 rows['label']\n",
        "\x1b[0;31mKeyError\x1b[0m: 'label'",
    ]
    outputs = [
        {"output_type": "error", "ename": "KeyError", "evalue": "'label'", "traceback": trace}
    ]
    cells = [{"cell_type": "code", "outputs": outputs, "source": [f"print({OOM!r})"]}]
    saved = json.dumps({"cells": cells, "nbformat": 4}, indent=indent)
    data, text = explained(job(tmp_path, a_ipynb=saved) / "a.ipynb")
    assert [finding["code"] for finding in data["findings"]] == ["program_failed"]
    assert "[0m: 'label'" in saved.splitlines()[data["findings"][0]["line"] - 1]
    assert "at Cell In[2] line 2" in text
    assert "2 rows['label']" in text
    (tmp_path / "a.ipynb").write_text(saved[:-9])
    assert "damaged or cut short" in run("explain", tmp_path / "a.ipynb").stderr
