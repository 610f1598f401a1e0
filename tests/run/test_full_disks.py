"""A full output, and a temporary folder that is full or emptied, cost only kernodeck's sight."""

import json
import subprocess
import sys

import pytest

from tests.run.live_run import RUN
from tests.support import linux, valid, watch

pytestmark = linux
FILL = "import os; os.system('cat /dev/zero > small/filler 2> /dev/null')\n"


def on_a_small_disk(source, line, folder, *options):
    """Runs a shell line, in which "$@" is kernodeck, and `small` a file system of 2 MiB."""
    (folder / "small").mkdir()
    (folder / "a.py").write_text(source)
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=2m none small && exec "$@"',
        "sh",
    ]
    if subprocess.run([*mount, "true"], cwd=folder, capture_output=True).returncode:
        pytest.skip("this needs the right to make a mount namespace")
    argv = [*mount, "sh", "-c", line, "sh", *RUN, *options, "--", "a.py"]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_log_disk_that_is_full_for_a_moment(tmp_path):
    source = FILL + (
        "import time\nprint('buffered'); time.sleep(0.3)\n"
        "try: print('flushed', flush=True)\nexcept OSError as error: told = error.strerror\n"
        "os.unlink('small/filler'); print(told)"
    )
    result = on_a_small_disk(source, 'PYTHONUNBUFFERED= "$@" > small/log; cat small/log', tmp_path)
    assert result.stdout.startswith("buffered\nflushed\nNo space left on device\n"), result.stderr
    assert "[program_ok]" in result.stdout


@pytest.mark.rig
def test_a_full_temporary_folder(tmp_path):
    source = (
        f"{FILL}os.system('python -c pass'); os.unlink('small/filler'); import time; time.sleep(3)"
    )
    result = on_a_small_disk(source, 'TMPDIR=$PWD/small "$@"', tmp_path, "--json", "--stall=1")
    report = valid(json.loads(result.stdout), "run")
    assert (report["code"], report["program"]["exit_status"]) == ("not_watched", 0)
    assert "temporary folder was full" in report["findings"][0]["summary"]


@pytest.mark.rig
@pytest.mark.parametrize("what", ["tmp/*", "tmp/*/processes/*.progress"])
def test_an_emptied_temporary_folder(what, tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "a.py").write_text(f"import os, time; os.system('rm -r {what}'); time.sleep(3)")
    env = {"TMPDIR": str(tmp_path / "tmp")}
    report = watch("a.py", options=["--stall=1"], python=sys.executable, cwd=tmp_path, env=env)
    assert (report["code"], report["exit_code"]) == ("not_watched", 0)
    assert "temporary folder was emptied" in report["findings"][0]["summary"]
    assert not list((tmp_path / "tmp").iterdir())


def test_an_error_after_the_folder_was_emptied_is_read_from_the_output(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "a.py").write_text(
        "import os, time; time.sleep(0.3); os.system('rm -r tmp/*'); raise KeyError('lr')"
    )
    env = {"TMPDIR": str(tmp_path / "tmp")}
    report = watch(
        "sh",
        "-c",
        "python a.py; exit 1",
        options=["--details"],
        python=sys.executable,
        cwd=tmp_path,
        env=env,
    )
    assert report["codes"] == ["program_failed", "not_watched"]
    assert "KeyError" in report["details"]["findings"][0]["summary"]


def test_an_output_that_is_a_file_is_read_back_from_where_the_job_began(tmp_path):
    (tmp_path / "log").write_text("an earlier job\n")
    line = "echo first; head -c 3000000 /dev/zero; echo last"
    with open(tmp_path / "log", "a") as log:
        argv = [*RUN, "--trial", "trial", "--", "sh", "-c", line]
        subprocess.run(argv, cwd=tmp_path, stdout=log, stderr=log, timeout=120)
    kept = (tmp_path / "trial/log.txt").read_text().replace("\0", "")
    assert kept == "first\n\n[2344651 bytes left out]\nlast\n"


def test_output_that_is_lost_without_the_programs_knowledge_is_a_failure(tmp_path):
    (tmp_path / "a.py").write_text("print('result')")
    with open("/dev/full", "w") as full:
        streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": full}
        report = watch(tmp_path / "a.py", python=sys.executable, **streams)
    assert (report["status"], report["code"]) == ("failed", "disk_full")
