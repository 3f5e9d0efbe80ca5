"""What fits in a prompt, and the slots that a conversation fills."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.memory import slots
from honed.memory.context import assemble
from honed.memory.filling import stated
from honed.signatures.actions import Turn
from honed.signatures.conversing import Background

texts = st.lists(st.sampled_from(["a", "order", "48213"]), min_size=1, max_size=30).map(" ".join)
some = st.lists(texts, max_size=6)


def count(text):
    return len(text.split())


@given(some, some, some, texts, st.integers(-10, 400))
def test_it_fits_and_gives_up_the_least_needed_first(notes, evidence, turns, summary, room):
    whole = Background(notes=notes, turns=[Turn(role="user", content=each) for each in turns], summary=summary)
    told, kept = assemble(whole, evidence, room, count)
    assert count(told.text) + sum(count(evidence[at]) for at in kept) <= max(room, 0)
    assert told.notes == assemble(Background(notes=notes), [], room, count)[0].notes
    assert kept == assemble(Background(notes=notes), evidence, room, count)[1]
    assert told.turns == whole.turns[len(turns) - len(told.turns) :] and summary.endswith(told.summary)
    assert len(kept) == len(evidence) or not (told.turns or told.summary)
    assert assemble(whole, evidence, 10_000, count) == (whole, list(range(len(evidence))))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("My order number is 48213.", {"order number": "48213"}),
        ("order #A-1029 hasn’t arrived", {"order": "A-1029"}),
        ("The invoice id: 99231, and my email is jo@example.com", {"invoice id": "99231", "email": "jo@example.com"}),
        ("Meine Bestellnummer ist 48213", {"bestellnummer": "48213"}),
        ("48213 is my order number", {"order number": "48213"}),
        ("Order number - 48213", {"order number": "48213"}),
        ("About my order (48213)", {"order": "48213"}),
        ("My order number for the shoes is 48213", {"order number": "48213"}),
        ("order 48213 - 2 items missing", {"order": "48213"}),
        (
            "my tracking number is 482 and my phone is +44 7700 900123",
            {"tracking number": "482", "phone": "+44 7700 900123"},
        ),
        ("Call me Monday about the refund 77777", {}),
        ("I paid 120 dollars on 2024-03-01 for Windows 11", {}),
    ],
)
def test_values_are_found_with_their_names(text, found):
    assert stated(text) == found


@pytest.mark.parametrize(
    ("text", "order"),
    [
        *(
            (each, "48231")
            for each in ("Sorry, I meant 48231", "no it's 48231", "it is 48231 not 48213", "typo, 48231")
        ),
        ("It's order 48231, not order 48213", "48231"),
        *(
            (each, "48213")
            for each in ("Don't touch order 11111", "My friend's order is 77777", "The order was 129.99")
        ),
        *((each, "48213") for each in ("Can I order 10000 units?", "my order was 3rd in the queue", "90210")),
    ],
)
def test_only_a_correction_changes_a_value(text, order):
    known = {"order number": "48213"}
    question = "To find the order, what is your zip code?" if text == "90210" else ""
    assert slots.merged(known, stated(text, question, known))["order number"] == order


def test_a_correction_takes_the_place_of_the_old_value():
    known = slots.merged(stated("My order number is 48213"), stated("sorry, the correct order is 48214"))
    assert known == {"order number": "48214"}
    assert slots.spelt_out("Where is my order?", known) == "Where is my order 48214?"
    assert [slots.spelt_out(text, known) for text in ("Place a new order", "Cancel my order 1111")] == [
        "Place a new order",
        "Cancel my order 1111",
    ]


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("What was my order number?", True),
        ("I lost my notes. Can you remind me which order I mentioned?", True),
        *((each, True) for each in ("whats my order number", "my order number?", "What was the order number? Thanks")),
        ("Do you still have my order number?", True),
        ("What order number did I give you at the start?", True),
        *(
            (each, False)
            for each in ("What did I order?", "Tell me about my order", "Where do I find my order number?")
        ),
        ("What is the status of my order?", False),
        ("What is an order number?", False),
    ],
)
def test_only_a_request_to_be_told_again_is_one(text, asks):
    assert bool(slots.asked_for(text, {"order number": "48213"})) == asks


@given(st.lists(st.sampled_from(["my ", "order ", "is ", "1", "-", "@", "a", ".", " ", "#", "?"]), max_size=40))
def test_a_slots_value_always_stands_in_the_message(pieces):
    text = "".join(pieces)
    assert all(value in " ".join(text.split()) for value in stated(text, "What is your order?").values())
