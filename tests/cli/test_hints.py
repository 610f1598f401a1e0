"""Help for someone who does not know the commands yet."""

import pytest
from click.testing import CliRunner

from kernodeck._commands.group import COMMANDS, root


def answer(*arguments):
    return CliRunner().invoke(root, arguments, prog_name="kernodeck")


@pytest.mark.parametrize(
    ("given", "suggested"),
    [
        (["train.py", "--lr", "3"], "kernodeck run -- train.py --lr 3"),
        (["my job.sh"], "kernodeck run -- 'my job.sh'"),
        (["torchrun", "train.py"], "kernodeck run -- torchrun train.py"),
        (["train.log"], "kernodeck explain train.log"),
        (["slurm-7.out.gz"], "kernodeck explain slurm-7.out.gz"),
        (["logs"], "kernodeck explain logs"),
        (["env"], "kernodeck --python env"),
        (["env/bin/python3"], "kernodeck --python env/bin/python3"),
        (["\x1b[2J.log"], "kernodeck explain '\\x1b[2J.log'"),
    ],
)
def test_a_file_in_place_of_a_command_gets_the_command_for_it(
    given, suggested, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for folder in ("logs", "env"):
        (tmp_path / folder).mkdir()
    (tmp_path / "env/pyvenv.cfg").touch()
    result = answer(*given)
    assert result.exit_code == 2
    assert result.output.endswith(f": {suggested}\n")


def test_a_misspelt_command_gets_no_such_suggestion():
    result = answer("explian")
    assert result.exit_code == 2
    assert "kernodeck explain explian" not in result.output


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(command):
    examples = answer(command, "--help").output.partition("Example")[2]
    assert examples.splitlines()[1].split()[0] == "kernodeck"
