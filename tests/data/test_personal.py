import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.data.personal import KINDS, find, masked, masked_json

FOUND = [
    ("Write to {}.", "jane.o'doe+it@mail.example.com", "email"),
    ("我的邮箱是{}谢谢", "jane@example.com", "email"),
    ("It is {} now", "jane (at) example (dot) com", "email"),
    ("Ring {} today", "+44 20 7946 0958", "phone"),
    ("Try {}, please", "(202) 555-0143", "phone"),
    ("It is {}.", "07700 900123", "phone"),
    ("call me on {} later", "5550143", "phone"),
    ("Use {} 123", "4111 1111 1111 1111", "card"),
    ("{} failed", "378282246310005", "card"),
    ("My card number is {}", "4111 1111 1111 1112", "card"),
    ("Pay {} from this week", "GB82 WEST 1234 5698 7654 32", "iban"),
    ("Pay {} soon", "BE71 0961 2345 6769", "iban"),
    ("Sort code {}", "12-34-56", "bank_account"),
    ("It is {}", "078-05-1120", "national_id"),
    ("My passport number is {}.", "X1234567", "national_id"),
    ("From {}.", "203.0.113.45", "ip"),
    ("From {} again", "2001:db8::8a2e:370:7334", "ip"),
    ("Go to {} now", "42 Example Street, Apt 4, Springfield, IL 62704", "address"),
    ("i live at {} now", "7 sample close", "address"),
    ("I was born on {}.", "3rd of May 1990", "birth_date"),
    ("My name is {} and I am locked out", "Jane van der Doe", "name"),
    ("Ask Mrs {} about it", "O'Doe", "name"),
    ("It fails.\r\n\r\nRegards,\r\n{}\r\n", "John Doe", "name"),
    ("My password is {}, I think", "Tr0ub4dor&3", "secret"),
    ('The password is "{}"', "correct horse", "secret"),
    ("My PIN is {}.", "4821", "secret"),
    ("Use {} for it", "sk-test0000aaaa1111bbbb", "secret"),
    ("postgres://app:{}@db.example.com/shop", "hunter", "secret"),
]
HARMLESS = [
    "Order 4111111111111111 and order 112-3456789-1234567 are late.",
    "4111 1111 1111 1112 fails its checksum, as does GB83 WEST 1234 5698 7654 32.",
    "Ticket INC0012345, error 0x80070005, part 202-555-0143.",
    "I paid $1,299.99, then 2 500 000 yen, on 03/04/2025 and 2024-03-05 09:30.",
    "Version 12.3.44.5 talks to 192.168.1.1 with mask 255.255.255.0.",
    "My password is wrong, my PIN is blocked and my name is misspelt.",
    "The password is case-sensitive. Password: required.",
    "Who was Marie Curie, born on 7 November 1867?",
    "In 1929 Wall Street crashed.",
    "Clone git@example.com:a/b.git and open icon@2x.png.",
    '{"next_page_token": "a1b2c3d4e5f6a7b8"}',
]
PIECES = st.sampled_from([form.format(value) for form, value, _ in FOUND] + HARMLESS)


@pytest.mark.parametrize(("form", "value", "kind"), FOUND)
def test_personal_data_is_found_whole_and_nothing_around_it(form, value, kind):
    assert masked(form.format(value)) == form.format(f"[{kind.upper()}]")


def test_every_kind_has_an_example():
    assert {kind for *_, kind in FOUND} == set(KINDS)


@pytest.mark.parametrize("text", HARMLESS)
def test_identifiers_amounts_and_knowledge_are_not_personal(text):
    assert find(text) == []


def test_only_the_kinds_that_are_asked_for_are_masked():
    text = "jane@example.com, phone 4111 1111 1111 1111"
    assert masked(text, ["email"]) == "[EMAIL], phone 4111 1111 1111 1111"
    assert masked(text, ["phone"]) == masked(text, []) == text


@given(st.lists(PIECES | st.text("aA01 .@-+:İ\n", max_size=12), max_size=6).map(" ".join))
def test_spans_are_in_order_and_apart(text):
    edges = [0, *(edge for span in find(text) for edge in span[:2]), len(text)]
    assert edges == sorted(edges)
    assert all(span.start < span.end for span in find(text))


@given(st.lists(PIECES, max_size=5).map("\n\n".join))
def test_masking_twice_changes_nothing_more(text):
    assert masked(masked(text)) == masked(text)


def test_json_keeps_its_shape_and_its_keys_say_what_a_value_is():
    user = {"first_name": "Jane", "Password": "plain", "phone": 2025550143, "name": "lookup", "items": 12345678}
    data = {"user": user, "by": {"a@example.com": [1.5, None], "b@example.com": True}, "reply": "Hello Jane"}
    before = json.dumps(data)
    assert masked_json(data) == {
        "user": user | {"first_name": "[NAME]", "Password": "[SECRET]", "phone": "[PHONE]"},
        "by": {"[EMAIL]": [1.5, None], "[EMAIL] 2": True},
        "reply": "Hello [NAME]",
    }
    assert json.dumps(data) == before


@pytest.mark.parametrize("unit", ["a", "1", "1 ", "a.", "a@", "+1 ", "password ", "eyJ", "1 Aa ", "://a:", "ab12"])
def test_no_text_makes_the_search_backtrack(unit):
    clock = time.process_time()
    find("password @ phone " + unit * (50_000 // len(unit)))
    assert time.process_time() - clock < 2


def test_cues_are_read_in_json_that_is_itself_quoted():
    result = json.dumps({"password": "plain", "api_key": "words", "phone": "5550142", "first_name": "Ann"})
    for text in (result, json.dumps(result)):
        assert [text[start:end] for start, end, _ in find(text)] == ["plain", "words", "5550142", "Ann"]
