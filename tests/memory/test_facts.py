"""Long-term facts, and all that is kept about a user."""

import json
import sqlite3
import stat
from pathlib import Path

import pytest

import honed
from honed.core.run import Caller
from honed.memory import facts as module
from honed.memory.conversations import Kept
from honed.memory.escalations import escalate
from honed.memory.facts import Facts
from honed.memory.statements import statements
from honed.models.embedded.encoders import Encoder
from honed.signatures.actions import Turn

from support import cli


def told(*messages, user="ann", **given):
    facts = Facts("shop", Caller(user), Encoder())
    for said, source, confidence in (each for text in messages for each in statements(text)):
        facts.learn(said, source=source, confidence=confidence, conversation="c", **given)
    return facts


@pytest.mark.parametrize(
    ("messages", "left"),
    [
        (["I live in Leeds and I use a Mac.", "I moved to York"], ["uses: Mac", "home: York"]),
        (["I live in Leeds.", "I no longer live in Leeds."], []),
        (["I like tea.", "I like jazz.", "I don't like tea"], ["likes: jazz", "dislikes: tea"]),
        (["I use a Mac.", "I switched to Windows."], ["uses: Windows"]),
        (["My phone number is 555-0142", "My new phone is 555-0177"], ["phone: 555-0177"]),
        (["I'm allergic to nuts", "I'm allergic to eggs", "I'm allergic to nuts"], ["allergy: eggs", "allergy: nuts"]),
        (["Remember that I work nights."], ["I work nights"]),
        (["My laptop is broken", "If I use a Mac, what then?", "My order number is 48213", "my manager is away"], []),
    ],
)
def test_a_newer_fact_supersedes_one_that_it_contradicts(messages, left):
    assert list(map(str, told(*messages).current())) == left


def test_a_fact_has_its_source_and_what_replaced_it():
    told("Hello. I live in Leeds.", "I moved to York", days=30)
    old, new = honed.UserData("ann").facts(superseded=True)
    assert (old.source, old.superseded_by, new.kind, new.confidence) == ("I live in Leeds.", new.id, "profile", 0.8)
    assert (new.expires - new.time).days == 30


def test_recall_goes_by_relevance_then_importance():
    facts = told("I'm allergic to nuts.", "I use a Mac.", "I like nuts and bolts.", "My favourite colour is blue.")
    assert list(map(str, facts.recall("Does this cake have nuts in it? I have an allergy", 2))) == [
        "allergy: nuts",
        "likes: nuts",
    ]
    assert list(map(str, facts.recall("Which VPN client is there for a MacBook?", 5))) == ["uses: Mac"]


def test_an_expired_fact_is_gone_from_the_disk_too():
    assert told("I live in Leeds.", days=1e-9).current() == []
    assert not any(b"Leeds" in path.read_bytes() for path in Path(".honed").glob("memory*"))


def test_the_least_important_go_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(module, "MOST_FACTS", 2)
    assert list(map(str, told("I live in Leeds.", "I like tea.", "I like jazz.").current())) == [
        "home: Leeds",
        "likes: jazz",
    ]


def keep_all(user, town):
    told(f"I live in {town}.", user=user)
    Kept("shop", Caller(user), "c").append([Turn(role="user", content=f"Hello from {town}")], lambda state: state)
    escalate("shop", Caller(user), "c", "person", f"Request: ring me in {town}")


def test_everything_about_a_user_can_be_listed_exported_and_deleted():
    keep_all("ann", "Leeds")
    keep_all("Ann", "York")
    shown = cli("memory", "ann").stdout
    assert "home: Leeds" in shown and "1 messages" in shown and "York" not in shown
    cli("memory", "ann", "--export", "ann.json")
    assert Path("ann.json").read_text().count("Leeds") == 4 and stat.S_IMODE(Path("ann.json").stat().st_mode) == 0o600
    assert "ring me in York" in cli("escalations").stdout
    assert json.loads(cli("forget", "--user", "ann", "--json").stdout)["deleted"] == 3
    kept = b"".join(path.read_bytes() for path in Path(".honed").glob("memory*"))
    assert b"York" in kept and b"Leeds" not in kept
    other = honed.UserData("Ann")
    assert other.forget(other.facts()[0].id) == {"facts": 1}
    assert other.forget() == {"conversations": 1, "facts": 0, "escalations": 1, "drafts": 0, "runs": 0}


def test_a_caller_cannot_reach_another_users_data():
    (fact,) = told("I live in Leeds.").current()
    with honed.caller("bob"):
        with pytest.raises(honed.HonedError, match="another user's"):
            honed.UserData("ann")
        with pytest.raises(honed.HonedError, match="no fact"):
            honed.UserData().forget(fact.id)


def test_old_conversations_go_once_a_retention_is_set():
    keep_all("ann", "Leeds")
    with sqlite3.connect(".honed/memory.sqlite") as database:
        database.execute("UPDATE honed_conversations SET updated = 0")
    assert "1 conversation." in cli("forget", "--after", 30).stdout
    assert honed.UserData("ann").conversations() == []


def test_a_store_of_format_1_opens_whole_and_a_newer_one_is_refused():
    Path(".honed").mkdir()
    with sqlite3.connect(".honed/memory.sqlite") as database:
        database.executescript((Path(__file__).parent / "memory_format_1.sql").read_text())
    kept = honed.UserData("ann").export()
    assert (kept["facts"][0]["value"], kept["escalations"][0]["intent"]) == ("Leeds", "person")
    past = Kept("shop", Caller("ann"), "c").load()
    assert (past.state.slots, past.turns[0].content) == ({"order number": "48213"}, "My order number is 48213.")
    with pytest.MonkeyPatch.context() as patch, sqlite3.connect("newer.sqlite") as database:
        database.executescript("CREATE TABLE honed_memory_settings (name, value)")
        database.execute("INSERT INTO honed_memory_settings VALUES ('format', '2')")
        database.commit()
        patch.setenv("HONED_STORE", "sqlite:///newer.sqlite")
        assert "newer Honed" in cli("memory", "ann").stderr
