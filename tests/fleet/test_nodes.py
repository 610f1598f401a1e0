import pytest

from kernodeck._fleet import node_names
from tests.support import run


def test_ranges_expand_in_the_order_given_and_fold_again():
    names = node_names.expand("login,gpu[009-011] r[1-2]n[1,3]\ngpu010 127.0.0.[2-6/4]")
    assert " ".join(names) == "login gpu009 gpu010 gpu011 r1n1 r1n3 r2n1 r2n3 127.0.0.2 127.0.0.6"
    assert node_names.fold(["gpu117", "gpu003"]) == "gpu[003,117]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(encoding, tmp_path):
    (tmp_path / "nodes").write_bytes("gpu1  # räck 4\r\n\r\n gpu[2-3], gpu4\r\n".encode(encoding))
    assert node_names.expand(node_names.in_file(str(tmp_path / "nodes"))) == [
        "gpu1",
        "gpu2",
        "gpu3",
        "gpu4",
    ]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("-oProxyCommand=true", "not a node's name"),
        ("a;true", "not a node's name"),
        ("$(true)", "not a node's name"),
        ("@group", "not a node's name"),
        ("gpu[1-", "not a node's name"),
        ("gpu[5-1]", "not a valid range"),
        ("gpu[01-02]9999999999", "not a valid range"),
        ("gpu" + "9" * 110, "not a node's name"),
        ("", "no node"),
        ("gpu[1-100001]", "over 100,000"),
        ("gpu[1-999999999999]", "over 100,000"),
        ("r[1-1000]n[1-1000]", "over 100,000"),
    ],
)
def test_refusals(given, words):
    result = run("fleet", f"--nodes={given}")
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
