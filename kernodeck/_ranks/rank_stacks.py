"""What the Python stacks of a job's ranks say about a stall: who waits, and for whom.

A stack is the frames of a rank's main thread, innermost first. Everything here is inference from
file and function names, so torch's flight recorder is the better witness where there is one.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Literal

from kernodeck._model.run import Frame
from kernodeck._model.text import listed, private

SHOWN_GROUPS = 3
LOADING_DATA = "waiting for its DataLoader"
MEETING_NODES = "waiting for the other nodes to join"
STARTING_CUDA = "starting CUDA"
WAITING_FOR_GPU = "waiting for the GPU"
_COLLECTIVE_FILE = re.compile(r"/torch/distributed/(distributed_c10d|_functional_collectives)\.py$")
_COLLECTIVE = re.compile(
    r"(all_reduce|all_gather|all_to_all|reduce_scatter|reduce|broadcast|gather|scatter"
    r"|(monitored_)?barrier|i?send|i?recv|batch_isend_irecv|init_process_group|new_group)"
    r"(_(object|list|single|into|tensor|coalesced))*"
)
_POINT_TO_POINT = re.compile("send|recv")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python\d|/Lib/|^<(?!string>|stdin>)")
_PLUMBING = re.compile(
    r"/torch/|probe_worker|/(lib(64)?/python[^/]*|Lib)/(?!(site|dist)-packages/)|^<"
)

# What a stack is doing, by "file:function" of any of its frames. The first row that matches wins.
# The last column says whether torch may wait there for other ranks, out of sight of Python.
_ACTIVITIES = (
    (r"/torch/utils/data/dataloader\.py:(__next__|__iter__)", LOADING_DATA, False),
    (r"/torch/serialization\.py:save$|/safetensors/.*:save", "saving a file", False),
    (r"/torch/serialization\.py:load$|/safetensors/.*:load", "loading a file", False),
    (r"/torch/_dynamo/convert_frame\.py:_compile$", "compiling with torch.compile", False),
    (r"/torch/utils/file_baton\.py:wait$", "waiting for an extension's build lock", False),
    (r"/torch/distributed/elastic/rendezvous/", MEETING_NODES, False),
    (r"/torch/cuda/__init__\.py:(_lazy_init|is_available|device_count)$", STARTING_CUDA, False),
    (r"/filelock/.*:acquire$", "waiting for a file lock", False),
    (r"/(pdb|bdb)\.py:(interaction|trace_dispatch)$", "waiting in the debugger", False),
    (r"/distributed_c10d\.py:destroy_process_group$|/threading\.py:_shutdown$", "exiting", False),
    (r"/torch/autograd/__init__\.py:(backward|grad)$", "in the backward pass", True),
    (r"/torch/cuda/(__init__|streams)\.py:synchronize$", WAITING_FOR_GPU, True),
    (
        r"/torch/nn/parallel/distributed\.py:(__init__|_pre_forward|_sync_\w+)$",
        "synchronizing DistributedDataParallel",
        True,
    ),
    (r"/torch/distributed/fsdp/.*:\w*(unshard|all_gather)", "gathering FSDP's parameters", True),
)


@dataclass(frozen=True)
class Position:
    """Where one stack is."""

    collective: str | None = None  # The call of torch.distributed that the program made.
    activity: str | None = None  # Outside a collective: words that follow "is".
    may_wait: bool = False  # Whether that activity can hide a collective.
    line: Frame | None = None  # The innermost frame of the program's own code.

    @property
    def doing(self) -> str:
        """Shareable words that follow "is", or none if the stack is in ordinary code."""
        return f"waiting in {self.collective}" if self.collective else self.activity or ""

    @property
    def place(self) -> str:
        """Such as "train.py line 40, in save". It is private."""
        if self.line is None:
            return ""
        name, function = _path(self.line).rpartition("/")[2], _function(self.line)
        inside = "" if function.startswith("<") else f", in {function}"
        return f"{name} line {self.line.line}{inside}"


@dataclass(frozen=True)
class Group:
    """Ranks that are at the same place. `frames` is the stack of the first."""

    ranks: tuple[int, ...]
    position: Position
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Standoff:
    """How the ranks of a stalled job stand to one another.

    absent:      some wait for the others, and the suspects are somewhere else.
    mismatch:    every rank of the job waits, but in different collectives.
    all_waiting: every rank that was seen waits in the same collective.
    apart:       they are at different places, and the stacks do not say who waits for whom.
    alike:       they are all at one place, which is no collective.

    Of a mismatch or of ranks apart, the suspects are the smallest group, if one is the smallest.
    """

    kind: Literal["absent", "mismatch", "all_waiting", "apart", "alike"]
    suspects: tuple[Group, ...]
    others: tuple[Group, ...]

    @property
    def rank(self) -> int | None:
        """The rank at fault: the lowest of the suspects, if they are all at one place."""
        return self.suspects[0].ranks[0] if len(self.suspects) == 1 else None


def locate(frames: Sequence[Frame], on_gpu: bool = False) -> Position:
    """`on_gpu` says that the rank is known, from more than its stack, to wait for its GPU."""
    own = own_frames(frames)
    line = own[0] if own else None
    calls = [_function(frame) for frame in frames if _COLLECTIVE_FILE.search(_path(frame))]
    # One collective may call another, and the program knows only the outer one.
    if collective := next(filter(_COLLECTIVE.fullmatch, reversed(calls)), None):
        return Position(collective=collective, line=line)
    names = [f"{_path(frame)}:{_function(frame)}" for frame in frames]
    for pattern, activity, may_wait in _ACTIVITIES:
        if any(re.search(pattern, name) for name in names):
            # A rank in the program's own hook or layer is not waiting inside torch.
            return Position(None, activity, may_wait and frames[0] != line, line)
    # NCCL's calls return at once, and the rank then waits at the next line that needs a result.
    return Position(None, WAITING_FOR_GPU, True, line) if on_gpu else Position(line=line)


def fold(stacks: Mapping[int, Sequence[Frame]], on_gpu: Collection[int] = ()) -> list[Group]:
    """The ranks grouped by their place in the program, the smallest group first."""
    positions = {rank: locate(stacks[rank], rank in on_gpu) for rank in sorted(stacks)}
    alike: dict[object, list[int]] = {}
    for rank, position in positions.items():
        # Ranks on different machines may have the same program in different folders.
        route = tuple((_path(f).rpartition("/")[2], f.line) for f in own_frames(stacks[rank]))
        alike.setdefault((position.doing, route), []).append(rank)
    groups = (
        Group(tuple(ranks), positions[ranks[0]], tuple(stacks[ranks[0]]))
        for ranks in alike.values()
    )
    return sorted(groups, key=lambda group: len(group.ranks))


def standoff(
    stacks: Mapping[int, Sequence[Frame]],
    world_size: int | None = None,
    on_gpu: Collection[int] = (),
) -> Standoff:
    """Compare the ranks of a job that has stalled. A rank with no frames counts as not seen."""
    seen = {rank: frames for rank, frames in stacks.items() if frames}
    groups = fold(seen, on_gpu)
    calls = {group.position.collective for group in groups}
    waiting = [g for g in groups if g.position.collective or g.position.may_wait]
    elsewhere = [group for group in groups if group not in waiting]
    if waiting and elsewhere:
        return Standoff("absent", tuple(elsewhere), tuple(waiting))
    if len(calls) == 1 and None not in calls:
        return Standoff("all_waiting", (), tuple(groups))
    if len(groups) <= 1:
        return Standoff("alike", (), tuple(groups))
    # Different calls prove nothing while a rank is out of sight: each may wait for that one, in a
    # process group of its own. A send and a receive are meant to differ.
    whole_job = len(seen) >= (world_size or len(stacks))
    if whole_job and all(call and not _POINT_TO_POINT.search(call) for call in calls):
        return _smallest_first("mismatch", groups)
    return _smallest_first("apart", groups)


def _smallest_first(kind: Literal["mismatch", "apart"], groups: list[Group]) -> Standoff:
    odd = 1 if len(groups[0].ranks) < len(groups[1].ranks) else 0
    return Standoff(kind, tuple(groups[:odd]), tuple(groups[odd:]))


def describe(found: Standoff, conclusion: bool = True) -> str:
    """Sentences for a finding, the suspects first. The places in them are marked private."""
    groups = [*found.suspects[:SHOWN_GROUPS], *found.others[-SHOWN_GROUPS:]]
    sentences = [_sentence(group) for group in groups]
    if conclusion and found.kind == "absent":
        absent = [rank for group in found.suspects for rank in group.ranks]
        has = "has" if len(absent) == 1 else "have"
        sentences.insert(0, f"{ranks_named(absent).capitalize()} {has} not joined the other ranks.")
    elif conclusion and found.kind == "mismatch":
        sentences.insert(0, "The ranks called different collectives, so none of them can finish.")
    return " ".join(sentences)


def _sentence(group: Group) -> str:
    position = group.position
    subject = f"{ranks_named(group.ranks).capitalize()} {'is' if len(group.ranks) == 1 else 'are'}"
    if position.doing:
        at = private(f", at {position.place}", "") if position.place else ""
        return f"{subject} {position.doing}{at}."
    ordinary = "outside any collective"
    return f"{subject} {private(f'at {position.place}', ordinary) if position.place else ordinary}."


def spans(ranks: Iterable[int]) -> list[str]:
    """Such as ["0-2", "5", "6"]."""
    found = []
    for _, pairs in groupby(enumerate(sorted(ranks)), key=lambda pair: pair[1] - pair[0]):
        row = [str(rank) for _, rank in pairs]
        found += [f"{row[0]}-{row[-1]}"] if len(row) > 2 else row
    return found


def ranks_named(ranks: Sequence[int]) -> str:
    """Such as "rank 3", or "ranks 0-2 and 5"."""
    return f"{'rank' if len(ranks) == 1 else 'ranks'} {listed(spans(ranks))}"


def own_frames(frames: Sequence[Frame]) -> list[Frame]:
    """The program's frames. If it is an installed package, those outside torch and Python."""
    outside_torch = [frame for frame in frames if not _is_plumbing(frame)]
    own = [frame for frame in outside_torch if not _LIBRARY.search(_path(frame))]
    # A console script's few lines only call the package, and say nothing of where it is.
    if all(re.search(r"/(bin|Scripts)/[^/.]+$", _path(frame)) for frame in own):
        return outside_torch
    return own


def since_the_fork(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """Beyond multiprocessing's own start, a forked process still has the frames of its parent."""

    def is_the_start(frame: Frame) -> bool:
        return _function(frame) == "_bootstrap" and _path(frame).endswith("/process.py")

    return tuple(takewhile(lambda frame: not is_the_start(frame), frames))


def _is_plumbing(frame: Frame) -> bool:
    path = _path(frame)
    if "/torch/" in path and not _LIBRARY.search(path):
        # A user's folder may be called torch too. A checkout of PyTorch has these below it.
        return bool(re.search(r"/torch/(_|(distributed|nn|autograd|utils|cuda|optim)/)", path))
    return path not in ("<string>", "<stdin>") and bool(_PLUMBING.search(path))


def _path(frame: Frame) -> str:
    return frame.file.replace("\\", "/")


def _function(frame: Frame) -> str:
    """Some tools give the qualified name, such as Tensor.backward."""
    return frame.function.rpartition(".")[2]
