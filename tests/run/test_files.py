"""Outputs, inputs and secrets."""

import gzip
import os
import pickle

import pytest

from kernodeck._jobs.watching.outputs import Ledger
from kernodeck._model.text import local, shareable
from kernodeck._reports.secrets import masked_command
from kernodeck._support.errors import UsageError


def audit(tmp_path, outputs, inputs=None, dimension=2, encoding="utf-8"):
    ledger = Ledger("id", dimension)
    (tmp_path / "out").write_bytes(outputs.encode(encoding))
    if inputs:
        (tmp_path / "in").write_bytes(inputs.encode(encoding))
        ledger.expect_inputs(str(tmp_path / "in"))
    return ledger.audit(str(tmp_path / "out"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "outputs",
    [
        '{"id": 1, "text": "a", "embedding": [0.5, 1]}\r\n\r\n{"id": "é", "embedding": [[1e-3, 2]]}',
        '{"id": 1.0, "embedding": [0.5, 1]}\n{"id": "é", "embedding": [1e-3, 2]}',
        "id,a,b\n1,0.5,1\né,1e-3,2\n",
        "id,a,b\n1.0,0.5,1.0\né,1e-3,2.0\n",
        "Run of Monday\n\nlabel;ID;a;b\r\ncat;1;0,5;1\r\n;;;\r\ndog;é;0,001;2\r\n",
        'id,vector\n1,"[0.5, 1]"\né,"[0.001 2]"\n',
        "1\t0.5\t1\né\t0.001\t2\n",
        ",id,a,b\n0,1,0.5,1\n1,é,1e-3,2\n",
        '{"id": 1, "tokens": [7], "e": [0.5, 1]}\n{"id": "é", "tokens": [7, 8, 9], "e": [0.0, 2]}',
        "id,a,b,\n1,0.5,1,\né,1e-3,2,\n",
        "id,text,a,b\n1,,0.5,1\né,hello,1e-3,2\n",
        'id,v\n1,"tensor([0.5, 1.], device=\'cuda:0\')"\né,"[np.float32(0.1), np.float32(2)]"\n',
        'id,v\n1,"array([[0.5],\n [1.]], dtype=float32)"\né,"tensor([1., 2.], grad_fn=<Add0>)"\n',
        '{"id": 1, "data": [{"embedding": [0.5, 1]}], "error": null}\n{"id": "é", "vec": "[1. 2.]"}',
    ],
)
def test_good_outputs_however_they_were_saved(outputs, encoding, tmp_path):
    found = audit(tmp_path, outputs, "1\né\n", encoding=encoding)
    assert (found.rows, found.bad, found.dimension) == (2, 0, 2)


@pytest.mark.parametrize(
    ("outputs", "problem"),
    [
        ("id,a,b\n1,0,0\n2,0,0\n1,0,0\n", "line 4 (id 1) repeats an id"),
        ("id,a,b\n1,0,0\n", "id 2 is missing"),
        ("id,a,b\n1,0,0\n2,0,0\n3,0,0\n", "line 4 (id 3) has an id that is not among the inputs"),
        ("id,a,b\n1,0,0\n2,0\n", "line 3 (id 2) has 1 values, not 2"),
        ("id,a,b\n1,0,0\n2,0,0,0\n", "line 3 (id 2) has 3 values, not 2"),
        ("id,a,b\n1,0,\n2,0,0\n", "line 2 (id 1) has a value that is not a finite number"),
        ("id,a,b\n1,0,0\n2,inf,0\n", "line 3 (id 2) has a value that is not a finite number"),
        ('{"id": 1, "v": [NaN, 0]}\n', "line 1 (id 1) has a value that is not a finite number"),
        ('{"id": 1, "v": [null, 0]}\n', "line 1 (id 1) has a value that is not a finite number"),
        ('{"id": 1, "v": [0, 0]}\n{"id": 2, "v": [0', "line 2 is not JSON, or is cut short"),
        (
            '{"id": 1, "a": [0.0, 0], "b": [NaN]}',
            "line 1 (id 1) has a value that is not a finite number",
        ),
        ('{"key": 1}\n', "line 1 has no id (see --id-key)"),
        ('{"id": NaN}\n', "line 1 has no id (see --id-key)"),
        ('{"id": 1.5, "v": [0, 0]}\n', "line 1 (id 1.5) has an id that is not among the inputs"),
    ],
)
def test_the_first_bad_row_is_named(outputs, problem, tmp_path):
    first = audit(tmp_path, outputs, '{"id": 1}\n{"id": 2}\n').first_bad[0]
    assert local(first) == problem
    assert "(id" not in shareable(first)


@pytest.mark.parametrize(
    "outputs",
    [
        "id,a,b\n1,n/a,0\n2,0,0\n3,0,0\n",
        'id,v\n1,"[None, 0]"\n2,"[0, 0]"\n3,"[0, 0]"\n',
        '{"id": 1, "v": ["NaN", 0]}\n{"id": 2, "v": [0, 0]}\n',
    ],
)
def test_text_in_the_first_row_does_not_hide_its_column(outputs, tmp_path):
    found = audit(tmp_path, outputs, dimension=None)
    assert (found.bad, found.dimension) == (1, 2)
    assert "(id 1) has a value that is not a finite number" in local(found.first_bad[0])


@pytest.mark.parametrize(
    ("outputs", "problem"),
    [
        ('{"id": 1, "embedding": null}', "has no values"),
        ('{"id": 1, "embedding": []}', "has no values"),
        ('{"id": 1, "embedding": null, "seconds": 0.5}', "has no values"),
        ('{"id": 1, "text": "a", "text_emb": []}', "has no values"),
        ('{"id": 1, "e": null}', "has no values"),
        ('{"id": 1, "result": {"embedding": [NaN]}}', "not a finite number"),
        ('{"id": 1, "data": [{"e": [[NaN]]}]}', "not a finite number"),
        ('{"id": 1, "embedding": "tensor([nan])"}', "not a finite number"),
        ('{"id": 1, "embedding": "[0.1 ... 0.2]"}', "in place of some values"),
        ("id,e\n1,tensor(nan)", "not a finite number"),
        ("id,e\n1,[np.float32(nan)]", "not a finite number"),
        ("id,embedding\n1,None", "not a finite number"),
        ("id,embedding\n1,[]", "not a finite number"),
        ("id,e\n1,[nan nan ... nan]", "in place of some values"),
        ('id,e\n1,"array([1., ..., 2.], shape=(2000,))"', "in place of some values"),
        ('[{"id": 1, "e": [NaN]}]', "one JSON array"),
    ],
)
def test_bad_values_are_found_without_a_dimension(outputs, problem, tmp_path):
    found = audit(tmp_path, outputs, dimension=None)
    assert (found.bad, problem in local(found.first_bad[0])) == (1, True)


@pytest.mark.parametrize(
    "outputs", ['{"id": 1, "output": "[see 1]", "error": null}', "id,output,error\n1,[...],None"]
)
def test_rows_of_text_have_only_their_ids_checked(outputs, tmp_path):
    found = audit(tmp_path, outputs, dimension=None)
    assert (found.rows, found.bad, found.dimension) == (1, 0, 0)


@pytest.mark.parametrize(
    "data", [gzip.compress(b"id,a\n1,nan\n"), pickle.dumps([1]), b"\x40\0\0\0\0\0\0\0{}"], ids=len
)
def test_a_file_that_is_not_text_is_refused(data, tmp_path):
    (tmp_path / "out").write_bytes(data)
    found = Ledger("id", None).audit(str(tmp_path / "out"))
    assert "compressed or binary" in local(found.first_bad[0])


def test_a_text_that_is_a_number_does_not_make_its_column_a_value(tmp_path):
    assert audit(tmp_path, "id,text,a,b\n1,42,0,0\n2,cat,0,0\n3,dog,0,0\n").bad == 0


def test_no_rows_is_no_pass(tmp_path):
    assert audit(tmp_path, "id,a,b\n").bad == 1
    assert Ledger("id", None).audit(str(tmp_path / "absent")).bad == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_inputs_may_come_through_a_pipe(encoding):
    ledger, (source, sink) = Ledger("id", None), os.pipe()
    with open(sink, "w", encoding=encoding) as pipe:
        pipe.write("1\n2\n")
    with open(source):
        ledger.expect_inputs(f"/dev/fd/{source}")
    assert ledger.expected() == 2


def test_outputs_that_go_into_a_pipe_are_left_to_its_reader():
    ledger, (source, sink) = Ledger("id", None), os.pipe()
    with open(sink, "w") as pipe:
        pipe.write("1,0.5\n")
    with open(source) as pipe:
        assert not ledger.has_a_row(f"/dev/fd/{source}")
        assert "not a regular file" in local(ledger.audit(f"/dev/fd/{source}").first_bad[0])
        assert pipe.read() == "1,0.5\n"


def test_inputs_that_repeat_an_id_are_refused(tmp_path):
    with pytest.raises(UsageError, match="line 3"):
        audit(tmp_path, "", "id\n1\n1\n")


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("--hf-token abc12345 --password=p,w", "--hf-token *** --password=***"),
        (
            "wandb.api_key=0123abcd db=postgres://sam:pw12@db/x",
            "wandb.api_key=*** db=postgres://***@db/x",
        ),
        ("--url https://h/f?sig=abcd1234&v=1", "--url https://h/f?sig=***&v=1"),
        ("hf_abcdefghijklmnopqrstuvwx", "***"),
        (
            "--max-tokens 5000 --tokenizer gpt2 --keys 1234",
            "--max-tokens 5000 --tokenizer gpt2 --keys 1234",
        ),
    ],
)
def test_secrets_are_masked(given, kept):
    assert " ".join(masked_command(given.split())) == kept
