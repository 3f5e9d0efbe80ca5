"""The stores on a real PostgreSQL, which lets transactions overlap where SQLite has them take turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import honed
from honed.app.serving.outbox import Outbox
from honed.app.serving.rates import Ledger
from honed.core.run import Caller
from honed.memory.conversations import Kept
from honed.memory.facts import Facts
from honed.memory.store import Store
from honed.memory.tables import MESSAGES
from honed.memory.tasks import Tasks
from honed.memory.turns import Turns
from honed.models.embedded.encoders import Encoder
from honed.signatures.actions import Turn
from honed.signatures.conversing import Statement
from honed.tools import database as databases
from honed.tools.database import StoreError, shared_url
from honed.tools.journal import Journal

from hosting import at_once, eventually
from support import cli

ANN = Caller("ann")


@pytest.fixture
def url(postgres_server, monkeypatch):
    monkeypatch.setenv("HONED_STORE", made := postgres_server.database())
    return made


def test_many_may_create_the_tables_and_change_a_setting_at_the_same_moment(url):
    for kind in (Journal, Store, Turns, Outbox, Ledger, Tasks):
        stores = at_once(lambda _, kind=kind: kind(shared_url()), range(4))
        at_once(lambda store: store.keep_for(7), stores)
        assert (stores[0].setting("format"), stores[0].setting("keep_days")) == (kind.format, 7)


def test_of_facts_that_contradict_each_other_at_once_one_stands(url):
    facts, homes = Facts("shop", ANN, Encoder()), ["Leeds", "York", "Bath", "Hull"]
    at_once(lambda home: facts.learn(Statement(kind="profile", subject="home", value=home), source="\0"), homes)
    assert len(facts.current()) == len(facts.recall("Where is my home?", 5)) == 1


def test_a_message_that_is_added_while_its_user_is_forgotten_is_not_left_behind(url):
    def change(state):
        forgetting.append(pool.submit(Store.current().forget, {}))
        waits = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        with Store.current().transaction() as database:
            eventually(lambda: database.exec_driver_sql(waits).scalar())
        return state

    kept, said, forgetting = Kept("shop", ANN, "c"), [Turn(role="user", content="Hello\0")], []
    kept.append(said, lambda state: state)
    with ThreadPoolExecutor(1) as pool:
        kept.append(said, change)
    with Store.current().transaction() as database:
        assert forgetting[0].result()["conversations"] == 1 and not database.execute(MESSAGES.select()).all()


def test_a_replica_that_stalls_in_a_transaction_does_not_hold_up_the_others_for_ever(url, monkeypatch):
    other = Ledger.current()
    monkeypatch.setattr(databases, "STALLED_SECONDS", 0.2)
    stalled = Ledger(shared_url().update_query_dict({"application_name": "stalled"}))
    with ThreadPoolExecutor(1) as pool, pytest.raises(StoreError), stalled.transaction(alone=True):
        drawn = pool.submit(other.draw, "key", 60).result(20)
    assert drawn[0] == 1


def test_the_commands_work_on_an_empty_database_under_the_scheme_that_hosts_give(url, monkeypatch):
    monkeypatch.setenv("HONED_STORE", url.replace("postgresql:", "postgresql+psycopg2:"))
    assert shared_url().drivername == "postgresql+psycopg"
    monkeypatch.setenv("HONED_STORE", url.replace("postgresql:", "postgres:"))
    for command in ("approvals", "journal", "escalations", "drafts", "stop", "forget --after 30", "forget --tenant t"):
        assert cli(*command.split()).exit_code == 0
    assert honed.UserData("ann").export()["turns"] == []


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("postgresql://owner:hun@ter2@{}/x", "write it as %40"),
        ("postgresql://{}/x?user=owner&password=hun@ter2", "write it as %40"),
        ("postgresql://owner:hunter2@{}/absent", '"absent" does not exist'),
        ("mysql://owner:hunter2@{}/x", "must start with postgresql://"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(postgres_server, monkeypatch, given, said):
    monkeypatch.setenv("HONED_STORE", given.format(f"127.0.0.1:{postgres_server.port}"))
    failed = cli("approvals")
    assert failed.exit_code == 1 and said in failed.stderr and "ter2" not in failed.stderr
