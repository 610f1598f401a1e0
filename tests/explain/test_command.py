import gzip
import json
import random
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernodeck._reports.saved import findings_in
from kernodeck._support.errors import UsageError
from tests.explain.reports import REPORT, SHAREABLE, paths
from tests.support import ROOT, run, valid


def explained(path):
    result = run("explain", path, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return valid(json.loads(result.stdout), "explanation")


def test_a_code():
    assert "too old" in run("explain", "driver_too_old").stdout
    assert explained("ok")["code"] == "ok"
    assert "Did you mean driver_too_old?" in run("explain", "driver_to_old").stderr


def test_a_report_that_an_editor_saved_again(tmp_path):
    saved = json.dumps(REPORT, indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "report").write_bytes(saved.encode("utf-16"))
    found = explained(tmp_path / "report")
    assert found["source"] == "report"
    assert [f["fix"] for f in found["findings"]] == [f["fix"] for f in REPORT["findings"]]


def test_a_report_that_was_pasted_among_other_text_gives_its_code():
    paste = f"$ kernodeck --json\n```json\n{json.dumps(SHAREABLE, indent=2)}\n```\nThanks!"
    found = json.loads(run("explain", "-", "--json", input=paste).stdout)
    assert (found["source"], found["code"]) == ("log", "driver_too_old")


@pytest.mark.parametrize(
    "path", sorted((ROOT / "fixtures/reports").glob("*.json")), ids=lambda p: p.name
)
def test_reports_of_every_released_format_open_whole(path):
    saved, found, text = json.loads(path.read_text()), explained(path), run("explain", path).stdout
    assert found["code"] == saved["code"]
    assert [f["code"] for f in found["findings"]] == [f["code"] for f in saved["findings"]]
    # With details, today's rules word the summary afresh.
    kept = ("fix",) if "details" in saved else ("fix", "summary")
    assert all(finding[key] in text for finding in saved["findings"] for key in kept)


def test_details_are_diagnosed_again():
    assert (
        findings_in({**REPORT, "code": "driver_init_failed", "findings": []})[0] == "driver_too_old"
    )


def test_a_report_cut_short_still_gives_its_verdict():
    text = " ".join(run("explain", "-", input=json.dumps(REPORT)[:150]).stdout.split())
    assert "[driver_too_old]" in text
    assert "only its code was read" in text


def test_a_report_cut_short_is_not_compared(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(REPORT)[:150])
    result = run("diff", tmp_path / "a.json", tmp_path / "a.json")
    assert (result.returncode, "damaged or cut short" in result.stderr) == (2, True)


def test_our_own_text_pasted_back():
    assert (
        "[torch_missing]"
        in run("explain", "-", input=run("--python", sys.executable).stdout).stdout
    )


def test_a_log_without_a_known_fault_is_no_clean_bill():
    assert "does not prove" in run("explain", "-", input="epoch 1 done\n").stdout


def test_saved_text_stays_text():
    finding = {**REPORT["findings"][0], "summary": "\x1b[2Jgone"}
    result = run("explain", "-", input=json.dumps({**SHAREABLE, "findings": [finding]}))
    assert r"\x1b[2Jgone" in result.stdout


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (random.Random(1).randbytes(5000), "binary"),
        (b"\0" * 5000, "empty"),
        (Path(sys.executable).read_bytes()[:20_000], "binary"),
        (gzip.compress(b"log " * 100)[:-9], "cut short"),
        (b'{"schema_version": 2, "findings": []}', "newer kernodeck"),
        (b'{"schema_version": 1, "findings": 3}', "damaged"),
        (b'{"schema_version": 1, "findings": ' + b"[" * 100_000, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(content, words, tmp_path):
    (tmp_path / "input").write_bytes(content)
    result = run("explain", tmp_path / "input")
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_a_folder_and_a_file_over_the_limit(tmp_path):
    with open(tmp_path / "huge.log", "wb") as file:
        file.truncate(2**30 + 1)
    assert "over 1 GiB" in run("explain", tmp_path / "huge.log").stderr
    (tmp_path / "huge.log").unlink()
    assert "no file that is named like a log" in run("explain", tmp_path).stderr


@given(
    st.sampled_from(list(paths(REPORT))[1:]),
    st.sampled_from([None, -1, 1e99, "", "x", [], [[]], {}, True]),
)
def test_any_damage_to_a_report_gives_findings_or_a_refusal(path, junk):
    report = inner = json.loads(json.dumps(REPORT))
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = junk
    try:
        outcome = findings_in(report).findings
    except UsageError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.rig
def test_a_large_fleets_report_is_read_and_a_huge_file_is_refused(tmp_path):
    node = json.loads((ROOT / "fixtures/reports/v1.json").read_text())
    path = tmp_path / "fleet.json"
    path.write_text(json.dumps({"schema_version": 1, "reports": [node] * 6000}, indent=4))
    assert path.stat().st_size > 16 << 20
    assert json.loads(run("explain", path, "--json").stdout)["code"] == node["code"]
    with path.open("ab") as file:
        file.writelines([b" " * (1 << 20)] * 256)
    assert "over 256 MB" in run("explain", path).stderr
