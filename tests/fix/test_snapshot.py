"""The undo's files: whatever an installer does to them, they come back."""

import errno
import os
import shutil
import threading
from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernodeck._fix.history import History
from kernodeck._fix.packages import Package
from kernodeck._fix.restore import Restorer
from kernodeck._fix.snapshot import Record, Unusable
from tests.fix.support import files_of

SITE = os.path.join("lib", "site-packages")
PATHS = st.lists(st.sampled_from(["a", "b", "caf\udce9"]), min_size=1, max_size=3)
ACTIONS = st.lists(st.tuples(st.sampled_from(["write", "delete", "link"]), PATHS), max_size=6)


def act(root, actions, content):
    for action, parts in actions:
        path = root / SITE
        for part in parts:
            if not path.is_dir() or path.is_symlink():
                path.unlink(missing_ok=True)
                path.mkdir(parents=True)
            path /= part
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if action == "write":
            path.write_text(content)
        elif action == "link":
            path.symlink_to(content)


def take(prefix, **about):
    (prefix / SITE).mkdir(parents=True, exist_ok=True)
    return History(str(prefix)).take(Record(**about), threading.Event())


def restore(snapshot):
    return Restorer(snapshot, snapshot.as_known()).run()


def contents(prefix):
    """What each file holds, wherever it is, less the snapshot's own copies."""
    paths = (p for p in prefix.rglob("*") if ".kernodeck-undo/1/" not in p.as_posix())
    return Counter(p.read_text() for p in paths if p.is_file() and not p.is_symlink())


@settings(max_examples=60)
@given(ACTIONS, ACTIONS, st.booleans())
def test_any_change_is_undone(tmp_path_factory, first, second, finished):
    prefix = tmp_path_factory.mktemp("env")
    act(prefix, first, "old")
    snapshot = take(prefix)
    files = files_of(prefix)
    act(prefix, second, "newer")
    if finished:
        snapshot.finish()
    for _ in range(2):  # An undo that was cut off is run again.
        assert restore(History(str(prefix)).snapshots()[0]).differing == ()
        assert files_of(prefix) == files


@pytest.mark.rig
@settings(max_examples=150)
@given(ACTIONS, ACTIONS, ACTIONS, ACTIONS, st.booleans(), st.integers(0, 5))
def test_an_undo_that_is_cut_off_anywhere_loses_no_work_from_before_or_after_the_cut(
    tmp_path_factory, first, second, third, fourth, finished, renames
):
    prefix = tmp_path_factory.mktemp("env")
    act(prefix, first, "old")
    snapshot = take(prefix)
    files = files_of(prefix)
    act(prefix, second, "the installer's")
    if finished:
        snapshot.finish()
    act(prefix, third, "mine")
    mine = contents(prefix)["mine"]
    cut = mock.Mock(wraps=os.replace, side_effect=[*[mock.DEFAULT] * renames, KeyboardInterrupt])
    with mock.patch("os.replace", cut), suppress(KeyboardInterrupt):
        restore(snapshot)
    assert contents(prefix)["mine"] == mine
    act(prefix, fourth, "mine too")
    before = contents(prefix)
    restoration = restore(snapshot)
    assert all(contents(prefix)[text] == before[text] for text in ("mine", "mine too"))
    assert restoration.differing or files_of(prefix) == files


def test_only_replaced_files_are_kept(tmp_path):
    act(tmp_path, [("write", ["a"]), ("write", ["b"])], "old")
    snapshot = take(tmp_path)
    act(tmp_path, [("write", ["a"])], "newer")
    snapshot.finish()
    assert snapshot.size == len("old")


def test_a_project_in_the_environments_folder_is_left_alone(tmp_path):
    snapshot = take(tmp_path)
    (tmp_path / "train.py").write_text("mine")
    restore(snapshot)
    assert (tmp_path / "train.py").exists()


def test_packages_that_are_linked_in_from_elsewhere_are_refused(tmp_path):
    (tmp_path / "env").mkdir()
    (tmp_path / "env/lib").symlink_to(tmp_path)
    with pytest.raises(Unusable, match="no undo would reach"):
        take(tmp_path / "env", packages={"torch": Package(metadata="lib/torch-2.dist-info")})


def test_a_file_system_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", refuse)
    act(tmp_path, [("write", ["a"])], "old")
    snapshot = take(tmp_path)
    (tmp_path / SITE / "a").write_text("newer")
    assert (restore(snapshot).differing, (tmp_path / SITE / "a").read_text()) == ((), "old")


def test_a_file_that_was_written_in_place_is_reported(tmp_path):
    act(tmp_path, [("write", ["a"])], "old")
    snapshot = take(tmp_path)
    (tmp_path / SITE / "a").write_text("newer")
    assert restore(snapshot).differing == (os.path.join(SITE, "a"),)


def test_a_full_disk_leaves_no_half_snapshot(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        take(tmp_path)
    assert os.listdir(tmp_path / ".kernodeck-undo") == []


@pytest.mark.parametrize(
    "record",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"record_version": 3, "entries": {"lib": "folder"}}',
        '{"record_version": 1}',
        '{"record_version": 1, "entries": {"../a": "folder"}}',
        '{"record_version": 2, "entries": {"a": "folder"}, "installed": {"../a": ""}}',
    ],
    ids=range(7),
)
def test_a_damaged_record_is_refused(record, tmp_path):
    take(tmp_path)
    (tmp_path / ".kernodeck-undo/1/record.json").write_text(record)
    with pytest.raises(Unusable, match="damaged"):
        History(str(tmp_path)).snapshots()
