import json
from pathlib import Path

import pytest

import honed
from honed.data.tasks import Requests, Tasks
from honed.signatures.actions import ToolSpec

SHAPE = Tasks(
    tools={"look": ToolSpec(name="look"), "pay": ToolSpec(name="pay", parameters={"properties": {"sum": {}}})}
)
CLEAN = [{"name": "look"}, {"name": "pay", "arguments": {"sum": [5]}}]


def read(text, suffix=".csv", shape=SHAPE):
    Path(f"rows{suffix}").write_text(text)
    return shape.read(Path(f"rows{suffix}"))


@pytest.mark.parametrize(
    "cell",
    [
        json.dumps(CLEAN),
        str(CLEAN),
        '["Look", {"name": "pay", "arguments": {"sum": 5}}]',
        json.dumps(["look", {"name": "pay", "arguments": '{"sum": 5}'}]),
    ],
)
def test_expected_calls_are_read_however_they_were_saved(cell):
    quoted = cell.replace('"', '""')
    [row] = read(f'Request;Expected\nPay 5;"{quoted}"\n')
    assert row.labels["expected"] == CLEAN


def test_bare_names_a_blank_and_the_caller():
    first, second = read('request,expected,user,role\nPay,"look, pay",ann,"staff; manager"\nHi,,,\n')
    assert [each["name"] for each in first.labels["expected"]] == ["look", "pay"]
    assert (first.setting, second.setting, second.labels["expected"]) == (
        {"user": "ann", "roles": ["staff", "manager"]},
        {},
        [],
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"expected": ["lok"]}, 'row 1: there is no tool "lok". Did you mean "look"'),
        ({"expected": [{"name": "pay", "arguments": {"summ": 1}}]}, 'no argument "summ"'),
        ({"expected": [{"name": "pay", "args": {}}]}, "must be tool names"),
        ({"expected": '[{"name": '}, "not valid JSON"),
        ({"expected": [], "history": [{"role": "robot", "content": ""}]}, '"history"'),
        ({"expected": [], "results": [{"name": "look"}]}, '"results" must be'),
    ],
)
def test_a_wrong_row_is_named(row, message):
    with pytest.raises(honed.HonedError, match=message):
        read(json.dumps([{"request": "Hi"} | row]), ".json")


def test_rows_that_bring_their_tools_are_grouped_by_the_expected_tool():
    [row] = read(json.dumps([{"request": "Hi", "tools": [{"name": "a.b"}], "expected": ["a.b"]}]), ".json", Requests())
    assert (row.group, row.inputs["tools"][0]["name"]) == ("a.b", "a.b")
