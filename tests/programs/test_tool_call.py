import pytest
from hypothesis import given
from hypothesis import strategies as st

import honed
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.acting import mentions
from honed.programs.acting.following import following
from honed.programs.acting.grounding import form_for
from honed.programs.base import serve
from honed.programs.tool_call import ToolCall
from honed.signatures.actions import ToolSpec
from honed.tools.schemas import problem_with

from support import CHAT, Acts, call, script


def spec(required=(), **properties):
    properties = {name: {"type": each} if isinstance(each, str) else each for name, each in properties.items()}
    parameters = {"type": "object", "properties": properties, "required": [*required]}
    return ToolSpec(name="book_room", description="Book a hotel room.", parameters=parameters)


BOOK = spec(["city", "nights"], city="string", nights="integer", breakfast="boolean", floor="integer")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("$1,200.50 and -3 and 2e-3", [1200.5, -3, 0.002]),
        ("[200,300,400] or 1.5 million", [200, 300, 400, 1_500_000]),
        ("twenty-one nights from 3-5", [21, 3, 5]),
        ("T-12, XYZ9 and 4 m/s^2", [4]),
    ],
)
def test_numbers_are_read_as_people_write_them(text, values):
    assert [each.value for each in mentions.numbers(text)] == values


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "number"}, "at 5%", 0.05),
        ({"type": "number", "description": "As a percentage."}, "at 5%", 5),
        ({"type": "string", "format": "date"}, "on 3rd March 2027", "2027-03-03"),
        ({"type": "string", "format": "date"}, "the 5 markets 2026 had, on Sept. 4, 2027", "2027-09-04"),
        ({"type": "string", "pattern": r"^T-\d+$"}, "about t-12, thanks", "T-12"),
        ({"type": "string", "enum": ["single", "double"]}, "a double room", "double"),
        ({"type": "integer", "maximum": 10}, "room 412 for 3", 3),
    ],
)
def test_a_value_with_one_reading_needs_no_model(schema, text, value):
    form = form_for(spec(["value"], value=schema), text)
    assert (form.settled, form.asked) == ({"value": value}, {})


def test_an_optional_argument_is_given_only_if_the_request_gives_it():
    assert form_for(BOOK, "2 nights in Oslo").arguments({"city": "Oslo"}) == {"city": "Oslo", "nights": 2}
    assert form_for(BOOK, "2 nights in Oslo with no breakfast").settled["breakfast"] is False
    form = form_for(BOOK, "2 nights in New York on floor 7")
    assert form.arguments({"city": "York", "nights": 2, "floor": 2}) == {"city": "New York", "nights": 2, "floor": 7}
    assert form_for(BOOK, "A room in Oslo").missing == ["nights"]


def test_a_further_call_takes_the_values_that_are_left():
    first = {"city": "Oslo", "nights": 2}
    form = following(form_for(BOOK, "Book 2 nights in Oslo and 5 nights in Bergen"), [first], first)
    assert "Oslo" not in form.request and "Bergen" in form.asked["city"]["enum"]
    assert (form.settled | form.asked)["nights"] in (5, {"enum": [5]})


@given(st.lists(st.sampled_from([*"aZ019 ,.-%'\"()[]e\né٣", " and ", "ten", "May ", "K"]), max_size=40).map("".join))
def test_whatever_the_text_every_value_offered_fits_the_schema(text):
    tool = spec(
        ["a", "b", "c"],
        a={"type": "integer", "minimum": 1},
        b={"type": "string", "maxLength": 4},
        c="number",
        d="string",
    )
    form = form_for(tool, text)
    for each in (form, following(form, [{"a": 1, "b": "Z", "c": 9}], {"a": 1, "b": "Z", "c": 9})):
        offered = {name: schema.get("enum", []) for name, schema in each.asked.items()}
        for name, values in (offered | {name: [value] for name, value in each.settled.items()}).items():
            assert not any(problem_with(value, tool.properties[name]) for value in values)


def on(entry):
    return serve(ToolCall(), Gateway([ModelEntry.model_validate(entry)]))


def test_an_invalid_call_gets_one_repair_and_is_then_left_out(server):
    good, bad = ("book_room", {"city": "Oslo", "nights": "2"}), ("book_room", {"city": "Rome"})
    server.answer = script(Acts([bad]), Acts([good, bad, ("fly", {})]))
    calls = on(server.entry())(request="Book", tools=[BOOK]).calls
    assert ([each.arguments for each in calls], len(server.calls)) == ([{"city": "Oslo", "nights": 2}], 2)
    assert "missing: nights" in server.calls[1].last


def test_tools_may_be_written_as_any_provider_has_them(server):
    server.answer = script(call("book_room", city="Oslo", nights=2))
    plain = BOOK.model_dump()
    for tool in ({"type": "function", "function": plain}, {"name": "book_room", "input_schema": BOOK.parameters}):
        assert len(on(server.entry())(request="Book", tools=[tool]).calls) == 1


@pytest.mark.parametrize(
    "tools", [[BOOK, BOOK], [{"description": "No name."}], [{"name": "a", "parameters": {"type": "thing"}}], "book"]
)
def test_wrong_tools_are_refused(server, tools):
    with pytest.raises(honed.HonedError):
        on(server.entry())(request="Book", tools=tools)


@pytest.mark.parametrize("strategy", ["guided", "free"])
def test_a_real_model_makes_only_valid_calls(strategy):
    program = on(CHAT)
    program.planner.strategy.value = strategy
    calls = program(request="Book a hotel room in Oslo for 2 nights.", tools=[BOOK]).calls
    assert not any(problem_with(each.arguments, BOOK.parameters) for each in calls)
    if strategy == "guided":
        assert [each.arguments for each in calls] == [{"city": "Oslo", "nights": 2}]
        assert program(request="Who painted the Night Watch?", tools=[BOOK]).calls == []
