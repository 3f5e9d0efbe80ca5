import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.data.anonymising import RowAnonymiser
from honed.data.documents import Document
from honed.data.fields import Fields
from honed.data.originals import Swap
from honed.data.placeholders import Anonymiser
from honed.data.shapes import Messages, Questions
from honed.data.strays import Strays
from honed.data.tasks import Requests
from honed.signatures.actions import Call

PAGES = ["Ring the help desk on 020 7946 0000 or write to help@shop.example. Jane Austen founded the shop."]


def read(rows, shape, known=PAGES, **settings):
    Path("rows.json").write_text(json.dumps(rows))
    return RowAnonymiser(known, **settings).rows(shape.read(Path("rows.json")), shape)


def call_row(request, schemas, **arguments):
    tool = {"name": "act", "parameters": {"type": "object", "properties": schemas}}
    expected = [{"name": "act", "arguments": arguments}]
    [row] = read([{"request": request, "tools": [tool], "expected": expected}], Requests())
    return row, {name: accepted[0] for name, accepted in row.labels["expected"][0]["arguments"].items()}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            ["The parcel for Priya Raman never came.", "Hi Priya, sorry, Ms Raman.\nBest,\nTom"],
            ["The parcel for [NAME_1] never came.", "Hi [NAME_1], sorry, Ms [NAME_1].\nBest,\n[NAME_2]"],
        ),
        (["call me on 07700900123", "We rang +44 7700 900123."], ["call me on [PHONE_1]", "We rang [PHONE_1]."]),
        (["4111 1111 1111 1234 failed", "the card ending 1234"], ["[CARD_1] failed", "the card ending [CARD_1]"]),
        (["from zorvath.quill@mail.org", "Quill's order"], ["from [EMAIL_1]", "[NAME_1]'s order"]),
        (["tom okafor here, hello", "José Álvarez, or jose"], ["[NAME_1] here, hello", "[NAME_2], or [NAME_2]"]),
        (["Hi Will, we will call. Will you be in?"], ["Hi [NAME_1], we will call. Will you be in?"]),
        (["Hi Max, the max size is 9."], ["Hi [NAME_1], the max size is 9."]),
        (["Thanks, Max 07700 900123"], ["Thanks, [NAME_1] [PHONE_1]"]),
        (["Jane Doe asks about Jane Austen"], ["[NAME_1] asks about Jane Austen"]),
        (["Hi Jane, it is here."], ["Hi [NAME_1], it is here."]),
        (["Hi [NAME_1], ask Tom Okafor"], ["Hi [NAME_1], ask [NAME_2]"]),
    ],
)
def test_a_value_and_its_parts_get_one_placeholder_in_a_row(texts, expected):
    anonymiser = Anonymiser(PAGES)
    assert anonymiser.texts(texts) == expected
    assert anonymiser.texts(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Ring +44 20 7946 0000, write to help@shop.example, or ask for Jane Austen.",
        "Max size? Min order is two. Sorry, max weight is 5 kg. Max 5 items.",
        "Can I use Apple Pay in Costa Rica or San Francisco on Monday?",
        "Order 1234 5678 9012 3456 came in May. Hi team, will you mark it as paid?",
    ],
)
def test_knowledge_and_ordinary_words_are_left(text):
    assert Anonymiser(PAGES).texts([text]) == [text]


def test_a_name_that_is_given_is_replaced_whatever_it_looks_like():
    assert Anonymiser().texts(["ask Table Lamp", "请联系王小明"], ["Table Lamp", "王小明"]) == [
        "ask [NAME_1]",
        "请联系[NAME_2]",
    ]


@given(st.lists(st.sampled_from(["Hi ", "Jane", " Doe", ", ", "a@b.co", " 07700 900123", "\n"]) | st.text(max_size=6)))
def test_any_text_is_taken_and_no_address_is_left(pieces):
    assert "me@mail.org" not in Anonymiser(PAGES).texts(["".join(pieces) + " me@mail.org"])[0]


def test_a_name_that_one_row_or_a_spare_column_gives_away_is_found_where_it_stands_bare():
    rows = [
        {"text": "I am zorvath quillby's lawyer", "label": "Tom Okafor"},
        {"text": "Dear Zorvath Quillby, no.", "label": "b"},
        {"text": "it was for brzq", "label": "b", "Customer name": "Brzq Table"},
    ]
    hidden = read(rows, Messages())
    assert [row.inputs["text"] for row in hidden] == [
        "I am [NAME_1]'s lawyer",
        "Dear [NAME_1], no.",
        "it was for [NAME_1]",
    ]
    assert hidden[0].labels["label"] == "Tom Okafor"
    assert [row.key for row in hidden] == [row.key for row in Messages().read(Path("rows.json"))]
    assert "Brzq" not in repr(hidden) + str(hidden[2].aside)


def test_only_the_chosen_kinds_are_replaced():
    [row] = read([{"text": "Jane Doe, jd@mail.org", "label": "a"}], Messages(), kinds=["email"])
    assert row.inputs["text"] == "Jane Doe, [EMAIL_1]"


def test_groups_and_callers_stay_apart_without_their_names():
    users = ["ann@mail.org", "bo@mail.org", "ann@mail.org"]
    rows = read([{"question": "Why?", "answer": "So.", "user": u, "who": u} for u in users], Questions(group="who"))
    assert rows[0].group == rows[2].group != rows[1].group and rows[0].setting != rows[1].setting
    assert "mail.org" not in repr(rows)
    assert [row.originals.user(row.setting["user"]) for row in rows] == users


def test_an_answer_that_is_knowledge_is_left():
    asked = [{"question": "Who founded it?", "answer": "Jane Austen"}, {"question": "Who?", "answer": "Tom Okafor"}]
    documents = {"a": Document("a", "", PAGES[0])}
    assert [row.labels["answer"][:5] for row in read(asked, Questions(documents=documents))] == ["Jane ", "[NAME"]
    assert read(asked, Fields(inputs={"question": str}), known=[])[1].labels["answer"] == "Tom Okafor"


@pytest.mark.parametrize(
    ("said", "schema", "value"),
    [
        ("mail jo@mail.org", {"type": "string", "format": "email", "pattern": r"^\S+@\S+\.\w+$"}, "jo@mail.org"),
        ("call me on +447700900123", {"type": "string", "pattern": r"^\+[1-9]\d{7,14}$"}, "+447700900123"),
        ("block 4111111111111111", {"type": "integer"}, 4111111111111111),
        ("it is for Tom Okafor", {"type": "string", "pattern": "^[A-Za-z ]+$"}, "Tom Okafor"),
        ("I was born on 3 May 1990", {"type": "string", "format": "date"}, "1990-05-03"),
        ("mail jo@mail.org", {"type": "string"}, "jo@mail.org"),
    ],
)
def test_an_expected_argument_is_still_in_the_request_and_valid_and_a_tool_gets_the_real_one(said, schema, value):
    name = "dob" if "born" in said else "value"
    row, arguments = call_row(said, {name: schema}, **{name: value})
    assert arguments[name] != value and str(arguments[name]) in row.inputs["request"]
    jsonschema.validate(arguments[name], schema, format_checker=jsonschema.FormatChecker())
    assert Swap(row.originals).real(arguments) == {name: value}
    assert Anonymiser().texts([row.inputs["request"]]) == [row.inputs["request"]]


def test_a_call_that_takes_a_name_or_an_address_in_parts_can_still_be_made():
    real = {"first_name": "Tom", "last_name": "Okafor", "road": "12 Mill Lane", "code": "LS1 4AB"}
    request = "Send Tom Okafor a card at 12 Mill Lane, Leeds LS1 4AB"
    row, arguments = call_row(request, {name: {"type": "string"} for name in real}, **real)
    assert len(set(arguments.values())) == 4 and all(each in row.inputs["request"] for each in arguments.values())
    assert re.fullmatch(r"Send \S+ \S+ a card at \S+, \S+ \S+", row.inputs["request"]) and "Leeds" not in repr(row)
    assert Swap(row.originals).real(arguments) == real


def test_a_tool_gets_the_real_value_however_the_model_lays_the_placeholder_out():
    row, arguments = call_row(
        "Tom Okafor, call me on 07700 900123", {"a": {}, "b": {}}, a="Tom Okafor", b="07700 900123"
    )
    written = [arguments["a"].lower(), "+44" + arguments["b"].replace(" ", "")[1:], "order 55512345"]
    assert Swap(row.originals).real(written) == ["Tom Okafor", "+447700900123", "order 55512345"]


def test_a_model_cannot_score_by_copying_a_demos_placeholder():
    marks = {call_row(f"mail jo@mail.org {n}", {"to": {}}, to="jo@mail.org")[1]["to"] for n in range(8)}
    assert len(marks) > 5


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Hi [NAME_1],\n\nIt takes 5 days.", "Hi,\n\nIt takes 5 days."),
        ("Dear Ms [NAME_1],\nIt takes 5 days.\nBest,\n[Name 2]", "It takes 5 days.\nBest,"),
        ("[NAME_1], it takes 5 days, [NAME_1]. We wrote to EMAIL\\_3. Bye.", "It takes 5 days. Bye."),
        ("Hello Anonkude! It takes 5 days.", "Hello! It takes 5 days."),
        ("We wrote to email_41@example.com. We rang +447000000041.", ""),
        ("We wrote to [EMAIL_7] about 1,000,000,041 points.", "We wrote to [EMAIL_7] about 1,000,000,041 points."),
    ],
)
def test_a_placeholder_that_is_not_in_the_inputs_is_not_shown(written, shown):
    assert Strays({"text": "I am [EMAIL_7]"}, [{"phone": "+447000000041"}]).removed(written) == shown


def test_a_copied_placeholder_is_neither_streamed_nor_passed_to_a_tool():
    strays, call = Strays("cancel it"), Call(name="cancel", arguments={"email": "[EMAIL_41]", "why": "late"})
    assert [strays.before(each) for each in ("Hi [NA", "Hi [NAME_1], it", "Hi there")] == ["Hi ", "Hi ", "Hi there"]
    assert strays.removed_from([{"calls": [call]}]) == [{"calls": [Call(name="cancel", arguments={"why": "late"})]}]
