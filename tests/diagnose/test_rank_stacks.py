"""The stacks follow those of real gloo ranks under torch 2.14, with shorter paths."""

import pytest

from kernodeck._formats.rank_table import rank_table
from kernodeck._formats.text import Style
from kernodeck._model.run import Frame
from kernodeck._model.text import local, shareable
from kernodeck._ranks.rank_stacks import describe, fold, locate, ranks_named, standoff

SITE = "/env/lib/python3.11/site-packages"


def torch(file, function):
    return Frame(f"{SITE}/torch/{file}", 7, function)


def own(line, function="<module>"):
    return Frame("/home/ann/train.py", line, function)


def collective(*names, line=20):
    wrapper = torch("distributed/c10d_logger.py", "_exception_logger.<locals>.wrapper")
    calls = [(torch("distributed/distributed_c10d.py", name), wrapper) for name in names]
    return (*(frame for call in calls for frame in call), own(line))


REDUCING, BARRIER = collective("all_reduce"), collective("barrier", line=30)
SAVING = (own(5, "save"), own(8))
BACKWARD = (
    torch("autograd/graph.py", "_engine_run_backward"),
    torch("autograd/__init__.py", "backward"),
    torch("_tensor.py", "Tensor.backward"),
    own(10),
)
LOADING = (
    Frame("/usr/lib/python3.11/selectors.py", 415, "select"),
    torch("utils/data/dataloader.py", "_BaseDataLoaderIter.__next__"),
    own(9),
)


@pytest.mark.parametrize(
    ("stacks", "world_size", "kind", "rank"),
    [
        ([REDUCING, SAVING, REDUCING], 3, "absent", 1),
        ([SAVING, REDUCING], 16, "absent", 0),
        ([BACKWARD, LOADING], 2, "absent", 1),
        ([BACKWARD, (own(3, "hook"), *BACKWARD)], 2, "absent", 1),
        ([REDUCING, SAVING, LOADING], 3, "absent", None),
        ([REDUCING, REDUCING, BARRIER], 3, "mismatch", 2),
        ([REDUCING, BARRIER], 2, "mismatch", None),
        ([REDUCING, BARRIER], 4, "apart", None),
        ([REDUCING, BARRIER, ()], None, "apart", None),
        ([collective("send"), collective("recv")], 2, "apart", None),
        ([BACKWARD, BACKWARD, BARRIER], 3, "apart", 2),
        ([BARRIER, collective("barrier", line=33)], 2, "all_waiting", None),
        ([REDUCING, ()], 2, "all_waiting", None),
        ([(own(12),), (own(12),), SAVING], 3, "apart", 2),
        ([SAVING, SAVING], 2, "alike", None),
        ([], None, "alike", None),
    ],
)
def test_who_waits_for_whom(stacks, world_size, kind, rank):
    found = standoff(dict(enumerate(stacks)), world_size)
    assert (found.kind, found.rank) == (kind, rank)


def test_the_words_keep_the_users_files_private():
    words = describe(standoff({0: REDUCING, 1: SAVING, 2: REDUCING}))
    assert local(words) == (
        "Rank 1 has not joined the other ranks. Rank 1 is at train.py line 5, in save. "
        "Ranks 0 and 2 are waiting in all_reduce, at train.py line 20."
    )
    assert shareable(words) == (
        "Rank 1 has not joined the other ranks. Rank 1 is outside any collective. "
        "Ranks 0 and 2 are waiting in all_reduce."
    )


def test_the_collective_is_the_one_that_the_program_called():
    assert locate(collective("all_gather", "all_gather_object")).collective == "all_gather_object"
    assert locate(collective("get_rank")).collective is None
    assert locate((own(4, "all_reduce"),)).collective is None


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ([f"{SITE}/accelerate/state.py", "/job/train.py"], "train.py"),
        ([f"{SITE}/torch/_tensor.py", f"{SITE}/tool/cli.py", "/env/bin/tool"], "cli.py"),
        ([r"C:\Python\Lib\queue.py", r"C:\job\train.py"], "train.py"),
        (["/src/pytorch/torch/_tensor.py", "/home/ann/torch/train.py"], "train.py"),
        (["<probe_worker.watch.hooks>", "<string>"], "<string>"),
    ],
)
def test_the_line_is_in_the_programs_own_code(files, place):
    assert locate([Frame(file, 3, "<module>") for file in files]).place == f"{place} line 3"


def test_ranks_at_one_line_fold_whatever_their_folder():
    moved = (*REDUCING[:-1], Frame("/mnt/copy/train.py", 20, "<module>"))
    groups = fold({0: REDUCING, 1: moved, 2: SAVING})
    assert [group.ranks for group in groups] == [(2,), (0, 1)]
    assert ranks_named([0, 1, 2, 5, 7, 8]) == "ranks 0-2, 5, 7 and 8"


def test_the_table_folds_like_ranks_and_puts_the_odd_one_first():
    cells = {rank: ["waiting", "", "ok"] for rank in range(64)} | {9: ["gone\x1b", "", "ok"]}
    assert rank_table(["State", "Empty", "GPU"], cells, Style()) == [
        "  Rank        State     GPU",
        "  9           gone\\x1b  ok",
        "  0-8, 10-63  waiting   ok",
    ]
    lines = rank_table(["Step"], {rank: [str(rank)] for rank in range(64)}, Style(), first=40)
    assert (len(lines), lines[1], lines[-1]) == (14, "  40    40", "  52 more rows are not shown.")
