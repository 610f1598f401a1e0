"""`kernodeck fix -- COMMAND` with real uv and pip, against the index of `releases.py`."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import threading

import pytest

from fixtures import package_index
from kernodeck._fix.packages import installed
from kernodeck._fix.search.copy import Copy
from kernodeck._fix.search.errors import Obstacle
from kernodeck._model.facts import Python
from tests.fix import releases
from tests.fix.support import SYMPY, App
from tests.support import alive, eventually, run

rig = pytest.mark.rig
COUNT = "open('runs', 'a').write('x')\n"


@pytest.fixture
def app(make_venv, tmp_path, dated, pip):
    return App(make_venv("my env"), tmp_path, dated, pip)


def test_it_keeps_the_projects_pin_and_says_how_the_fix_lasts(app, snapshot):
    app.has("model==1.0", script=f"{COUNT}import model")
    (app.home / "requirements.txt").write_text("model==1.0\nhub>=1\n")
    with app.start("--yes", "--run-for=60", "--", "app.py") as process:
        said = process.communicate(timeout=300)[0].replace(str(app.home), "HOME")
    assert said[said.index("To try") :] == snapshot
    assert (process.returncode, app.runs) == (0, 3)  # As it failed, and for each proof.
    app.run("app.py")
    assert app.fix("--undo", "--yes", "--device=cpu")["outcome"] == "undone"
    assert app.is_unchanged


def test_without_consent_it_lists_the_candidates_and_asks_no_index(app):
    app.has("model==1.0", script=f"{COUNT}import model")
    with socket.create_server(("127.0.0.1", 0)) as server:
        app.env["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{server.getsockname()[1]}"
        result = app.mend("--dry-run")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (result["outcome"], result["exit_code"], app.runs) == ("proposed", 9, 1)
    assert "- Upgrade model\n" in result["said"]
    assert "at most 15 times" in result["said"]
    assert not (app.prefix / ".kernodeck-undo").exists()


def test_it_goes_on_through_the_next_failure(app):
    result = app.has("twofold==1.0", script="import twofold").mend()
    assert result["new"] == {"hub": "1.1", "util": "1.0"}
    assert [outcome for _, outcome in result["trials"]][:2] == ["later", "works"]


@rig
@pytest.mark.parametrize(
    ("script", "asked", "newest"),
    [
        ("import late\nlate.fit()", "hub", "1.1"),
        ("import legacy, hub\nassert not hasattr(hub, 'new')", "hub", "1.0.1"),
        ("import legacy", "hub<1.1", "1.0.1"),
    ],
    ids=["no replay", "only the replay passes with a later one", "the project's pin"],
)
def test_going_back_ends_at_the_newest_release_that_works(app, script, asked, newest):
    (app.home / "requirements.txt").write_text(asked)
    result = app.has("late==1.0", "legacy==1.0", script=script).mend()
    assert (result["outcome"], result["new"]) == ("fixed", {"hub": newest})


@rig
def test_what_only_an_older_release_needed_is_dropped(app):
    result = app.has("layered==1.0", "adapter==2.0", script="import layered").mend()
    assert (result["outcome"], result["new"]) == ("fixed", {"adapter": "1.1"})


@rig
def test_a_package_that_only_drags_the_right_one_along_is_left_alone(app):
    result = app.has("chart==1.0", "table==2.0", "arrays==2.0", script="import chart").mend()
    assert (result["outcome"], result["new"]) == ("fixed", {"table": "1.0"})


@rig
def test_a_well_known_orphan_goes_only_if_no_release_of_it_fits(app):
    result = app.has("pinned==1.0", "studio==2.0", "kernels==1.0", script="import pinned").mend()
    assert result["new"] == {"hub": "1.1", "studio": "1.0", "kernels": None}
    assert ("back", "works") in result["trials"]


@rig
def test_a_date_is_tried_before_a_bisection_however_much_it_changes(app):
    arms = (f"arm_{one}==2.0" for one in "abc")
    result = app.has("wide==1.0", "core==3.0", *arms, script="import wide").mend()
    assert next(one for one in result["trials"] if one[1] != "impossible") == ("back", "works")


CAUGHT = (
    "import sys\ntry: import model\nexcept ImportError: model = print({!r})\nsys.exit(not model)"
)


@rig
def test_a_program_that_only_says_which_version_it_needs(app):
    (app.home / "requirements.txt").write_text('model[fast]==1.0; os_name != "java"\n')
    result = app.has("model==1.0", script=CAUGHT.format("This needs at least Model v2.0")).mend()
    assert (result["outcome"], result["new"]) == ("fixed", {"model": "2.0"})
    assert '  model[fast]==2.0; os_name != "java"  # In place of' in result["said"]


@pytest.mark.parametrize("words", ["No such model: small", "The data needs version 2.0"])
def test_other_last_words_start_no_search(app, words):
    result = app.has("model==1.0", script=CAUGHT.format(words)).mend()
    assert (result["outcome"], app.is_unchanged) == ("nothing_to_fix", True)


@rig
def test_no_well_known_import_that_worked_may_break(app):
    result = app.has("legacy==1.0", "einops==1.0", script="import legacy").mend()
    assert ("back", "breaks") in result["trials"]
    assert result["new"] == {"hub": "1.1"}


@rig
def test_no_requirement_that_held_may_break(app):
    result = app.has("legacy==1.0", "strict==1.0", script="import legacy").mend()
    assert result["new"] == {"hub": "1.1"}


@rig
def test_it_goes_forward_where_the_way_back_is_barred(app):
    result = app.has("model==1.0", "plugin==1.0", script="import model").mend()
    assert result["new"] == {"model": "2.0"}


@rig
def test_an_index_without_dates_is_bisected(app):
    undated = releases.publish(app.home / "undated", dated=False)
    app.env["UV_DEFAULT_INDEX"] = undated
    result = app.has("legacy==1.0", script="import legacy").mend()
    assert (result["new"], result["trials"][-1]) == ({"hub": "1.1"}, ("bisection", "works"))


@rig
def test_a_bisection_runs_the_command_where_no_import_shows_the_failure(app):
    app.env["UV_DEFAULT_INDEX"] = releases.publish(app.home / "undated", dated=False)
    result = app.has("mixed==1.0", script="import mixed\nmixed.fit()").mend()
    assert (result["outcome"], result["new"]) == ("fixed", {"hub": "1.1", "util": "1.0"})


@rig
def test_a_change_is_shrunk_to_what_matters(app):
    """The error names no package, so all go back at first."""
    result = app.has("silent==1.0", script="import silent").mend()
    assert result["new"] == {"hub": "1.1"}
    assert ("shrink", "works") in result["trials"]


@rig
def test_an_orphan_is_no_reason_to_give_up(app):
    result = app.has("legacy==1.0", "suite==2.0", "plugin==1.0", script="import legacy").mend()
    assert result["new"] == {"hub": "1.1", "suite": "1.0", "plugin": None}


@rig
def test_the_package_of_a_class_is_found_from_the_users_own_line(app):
    result = app.has("client==2.0", script="import client\nclient.Client(proxies=1)").mend()
    assert result["new"] == {"client": "1.0"}


@rig
def test_a_module_that_only_the_project_knows(app):
    (app.home / "requirements.txt").write_text("client<2\nstrict\n")
    assert app.has(script="import client").mend()["new"] == {"client": "1.0"}


@rig
def test_a_name_from_the_projects_own_index_is_not_sought_on_another(app):
    (app.home / "requirements.txt").write_text("--extra-index-url file:///own\nclient\n")
    result = app.has(script="import client").mend()
    assert "client may come from the project's own source" in result["said"]
    assert app.is_unchanged


def test_a_python_that_is_started_through_a_link_has_its_twin_in_the_copy(tmp_path):
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").write_bytes(b"\0")
    (tmp_path / "link").symlink_to(tmp_path / "env/bin/python")

    def python_of_a_copy(executable):
        python = Python(version="3.11.7", prefix=str(tmp_path / "env"), executable=executable)
        return Copy(python, str(tmp_path / "copy"), threading.Event()).python

    assert python_of_a_copy(str(tmp_path / "link")) == str(tmp_path / "copy/bin/python")
    with pytest.raises(Obstacle, match="outside its environment"):
        python_of_a_copy(sys.executable)


@rig
def test_when_nothing_works_each_trial_is_told(app):
    result = app.has("hopeless==1.0", script="import hopeless").mend()
    assert (result["outcome"], result["exit_code"], app.is_unchanged) == ("not_helped", 9, True)
    tried = [t["packages"] for t in result["changes"][0]["trials"] if t["result"] == "same"]
    assert result["said"].count("The same failure.") == len(tried) > 1
    assert len(tried) == len(set(map(json.dumps, tried)))


@rig
def test_an_error_that_compiled_code_only_prints_is_not_the_failure(app):
    printed = "import sys\nsys.excepthook(AttributeError, AttributeError('_ARRAY_API'), None)"
    assert app.has("legacy==1.0", script=f"{printed}\nimport legacy").mend()["outcome"] == "fixed"


@rig
def test_the_programs_own_bug_ends_the_search(app):
    result = app.has("legacy==1.0", script="import legacy\n1 / 0").mend()
    assert (result["outcome"], result["new"]) == ("next_fault", {"hub": "1.1"})
    assert app.mend()["outcome"] == "nothing_to_fix"


@rig
def test_a_program_that_does_not_exit(app):
    script = "import late, time\nlate.fit()\ntime.sleep(600)"
    result = app.has("late==1.0", script=script).mend("--run-for=5")
    assert (result["outcome"], result["exit_code"]) == ("fixed", 0)
    assert "Each trial runs your command" in result["said"]
    assert "still running after 5 s" in result["said"]
    assert "app.py line 3. It had got past the line that failed" in result["said"]
    assert "Your command was not seen to end" in result["said"]


@rig
@pytest.mark.parametrize(
    "script",
    [
        "import hub, time\nif hasattr(hub, 'old'): time.sleep(600)\nimport legacy",
        "import late, time, warnings\nlate.fit(); warnings.warn('old'); time.sleep(600)",
    ],
    ids=["before the import that failed", "in the line that failed"],
)
def test_a_hang_proves_nothing(app, script):
    script = f"import atexit\natexit.register(lambda: print('Bye'))\n{script}"
    result = app.has("late==1.0", "legacy==1.0", script=script).mend("--run-for=3")
    assert (result["outcome"], app.is_unchanged) == ("not_helped", True)
    assert ("back", "unproved") in result["trials"]
    assert "shows that it got past the failure" in result["said"]


@rig
def test_a_server_shows_by_its_output_that_it_got_further(app):
    script = "import late, time\nlate.fit(); print('Serving'); time.sleep(600)"
    result = app.has("late==1.0", script=script).mend("--run-for=3")
    assert (result["outcome"], "It had printed lines" in result["said"]) == ("fixed", True)


@rig
def test_a_failure_that_does_not_come_again_proves_nothing(app):
    script = f"import late, os\nfirst = not os.path.exists('runs')\n{COUNT}if first: late.fit()"
    result = app.has("late==1.0", script=script).mend()
    assert (result["outcome"], app.is_unchanged) == ("failed", True)
    assert "did not fail a second time" in result["said"]


@rig
def test_an_edit_of_the_users_file_is_shown_first_and_not_made(app):
    app.add("transformers", "5.27.1", {"transformers/__init__.py": ""})
    said = app.has(script="from transformers import AdamW").mend("--dry-run")["said"]
    assert said.index("app.py line 1 uses transformers.AdamW") < said.index("To try")
    assert "Newer code uses torch.optim.AdamW" in said.partition("consider an edit")[2]
    assert (app.home / "app.py").read_text() == "from transformers import AdamW"


def test_a_trial_that_writes_into_a_package_leaves_the_original_alone(app):
    script = "import legacy, sympy.core\nopen(sympy.core.__file__, 'a').write('# trial')"
    assert app.has("legacy==1.0", script=script).mend()["outcome"] == "fixed"
    assert (app.site / "sympy/core.py").read_text() == SYMPY["sympy/core.py"]


@rig
def test_no_trial_installs_through_a_link_to_a_checkout(app):
    (checkout := app.home / "checkout").mkdir()
    (checkout / "__init__.py").write_text("from hub import old")
    (app.site / "client").symlink_to(checkout)
    (app.home / "requirements.txt").write_text("client\n")
    result = app.has(script="import unheard_of").mend()
    assert f"it would write into {checkout}" in result["said"]
    assert (checkout / "__init__.py").read_text() == "from hub import old"


@rig
def test_a_private_package_is_not_replaced_by_one_of_its_name(app):
    app.add("model", "0.1", {"model/__init__.py": "from hub import never"}, ["hub"])
    result = app.has(script="import model").mend()
    assert "the index lacks the installed model" in result["said"]
    assert installed(str(app.prefix))["model"].version == "0.1"


@rig
def test_torch_stays(app):
    index = app.home / "index"
    package_index.add_wheel(index, "torch", "1.0", {"torch/__init__.py": "gone = 1"})
    package_index.publish_wheels(index)
    app.env["UV_DEFAULT_INDEX"] = index.as_uri()
    result = app.has(script="from torch import gone").mend()
    assert (result["outcome"], app.is_unchanged) == ("refused", True)
    assert "torch stays" in result["said"]


@rig
def test_without_a_network_nothing_changes(app):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        app.env["UV_DEFAULT_INDEX"] = f"http://sam:secret@127.0.0.1:{closed.getsockname()[1]}"
        app.env["UV_HTTP_RETRIES"] = "0"
        result = app.has("model==1.0", script="import model").mend()
    assert (result["outcome"], app.is_unchanged) == ("failed", True)
    assert "The search cannot go on" in result["said"]
    assert "secret" not in result["said"]


@rig
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_disk_that_the_copy_fills(app):
    for number in range(20):
        (app.site / f"data{number}.bin").write_bytes(bytes(100_000))
    app.has("legacy==1.0", script="import legacy")
    app.prefix.rename(app.home / "saved")
    app.prefix.mkdir()
    script = """
        mount -t tmpfs -o size=3m none "my env" && cp -a saved/. "my env" || exit 77
        "$@" --yes -- app.py
        test ! -e "my env/.kernodeck-undo/trial" &&
            diff -r --no-dereference -x __pycache__ -x .kernodeck-undo saved "my env"
    """
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *app.command]
    result = subprocess.run(command, env=app.env, capture_output=True, text=True, timeout=300)
    if result.returncode == 77 or result.stderr.startswith("unshare:"):
        pytest.skip("this machine allows no mount")
    assert (result.returncode, "No space left on device" in result.stdout) == (0, True)


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=rig)])
def test_an_interrupt_in_a_trial_leaves_no_process_and_no_change(number, app):
    hang = "import os, time\nopen('draft', 'w').write(str(os.getpid())); os.rename('draft', 'pid')"
    app.has("legacy==1.0", script=f"import legacy\n{hang}\ntime.sleep(600)")
    with app.start("--yes", "--", "app.py") as process:
        assert eventually((app.home / "pid").exists, 120)
        process.send_signal(number)
        process.communicate(timeout=120)
    assert eventually(lambda: not alive(int((app.home / "pid").read_text())))
    assert app.is_unchanged
    if number == signal.SIGKILL:
        (app.home / "app.py").write_text("import legacy")
        assert app.mend()["outcome"] == "fixed"
    else:
        assert process.returncode == 130
    assert not (app.prefix / ".kernodeck-undo/trial").exists()


@rig
def test_details_are_masked_and_private_and_the_rest_names_nothing(app):
    token = "hf_" + "a1" * 12
    app.env["MY_TOKEN"] = token
    script = "import legacy, os\nraise ValueError(os.environ['MY_TOKEN'])"
    app.has("legacy==1.0", script=script)
    shared = json.dumps({**app.fix("--yes", "--", "app.py"), "said": ""})
    assert ("legacy" in shared, "hub" in shared) == (False, False)
    app.fix("--undo", "--yes", "--quick")
    assert app.mend("--output", "out.json")["outcome"] == "next_fault"
    saved = app.home / "out.json"
    assert "ValueError" in saved.read_text()
    assert token not in saved.read_text()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


@rig
def test_an_import_needs_no_gpu(app):
    result = app.has("legacy==1.0", script="").fix("--yes", "--timeout=120", "--import", "legacy")
    assert result["outcome"] == "fixed"
    app.run("-c", "import legacy")


@rig
@pytest.mark.parametrize(
    "command", [["python", "app.py"], ["-m", "app"], ["sh", "-c", "python app.py"]]
)
def test_each_kind_of_command_runs_in_the_copy_with_pip(command, app):
    settings = app.prefix / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("uv = 0.9.0\n", ""))
    del app.env["UV_DEFAULT_INDEX"]  # pip's own settings name the index.
    result = app.has("late==1.0", script="import late\nlate.fit()").fix("--yes", "--", *command)
    assert (result["outcome"], "-m pip install" in result["said"]) == ("fixed", True)


@rig
def test_a_script_that_chooses_its_own_python_is_told_so(app):
    app.has("late==1.0", script="import late\nlate.fit()")
    result = app.fix("--yes", "--", "sh", "-c", f"exec '{app.python}' app.py")
    assert (result["outcome"], app.is_unchanged) == ("failed", True)
    assert "not the copy's" in result["said"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--undo", "--", "-m", "app"], "takes no command"),
        (["--device=cpu", "--", "-m", "app"], "options of a check"),
        (["--run-for=3"], "needs a command"),
        (["--", "absent.py"], "there is no script"),
    ],
)
def test_bad_usage(options, words):
    result = run("fix", *options)
    assert (result.returncode, words in result.stderr) == (2, True)
