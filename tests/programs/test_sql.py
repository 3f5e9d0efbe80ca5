"""The `sql` program: precedents, queries built from names, a model's queries, and what a bundle holds."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import dspy
import pytest

import honed
from honed.bundles.manifest import Labelling
from honed.core.errors import BundleError, InputError
from honed.core.run import listening
from honed.evaluation.execution import execution
from honed.evaluation.records import saw_private
from honed.experiments.operating.keeping import gist
from honed.experiments.operating.labelling import Labeller
from honed.experiments.references import open_bundle
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.sql import Sql
from honed.tools.sql.database import Database

from hosting import hosted
from support import SAMPLE, agent_on, call, cli, script

SHOP = SAMPLE / "shop"
FILE = SHOP / "shop.sqlite"
SOLVED = [json.loads(line) for line in (SHOP / "questions.jsonl").read_text().splitlines()]
BY_REGION = {
    "customers": {"columns": ["id", "name", "city"], "filter": "region IN :roles"},
    "products": ["name", "price"],
}


def fitted(rows=SOLVED, server=None, **settings):
    program = Sql(Database({"path": FILE, **settings}), remote_models=bool(server))
    program.precedents.fit([dspy.Example(each) for each in rows])
    return serve(program, Gateway([ModelEntry(**server.entry())])) if server else program


def writes(server, *queries):
    """In whichever form the adapter asks for."""
    replies = script(*queries)
    server.answer = lambda asked: (
        json.dumps({"sql": replies(asked)}) if "response_format" in asked.body else replies(asked)
    )


def alter(path, statements):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statements)


@pytest.fixture(scope="module")
def program():
    return fitted()


def test_a_solved_question_is_adapted_to_new_values(program):
    asked = program(question="how much is a FLOOR LAMP")
    assert (asked.rows, asked.answer, asked.abstained) == ([[79.0]], "79", False)
    assert program(question="Who are our top two customers by spending?").sql.endswith("LIMIT 2")
    assert "'2025%'" in program(question="What was our revenue in 2025?").sql


@pytest.mark.parametrize(
    "question",
    [
        "",
        "Write me a poem",
        "How much is a Trampoline?",
        "'; DROP TABLE orders; --",
        "How many orders are not pending?",
        "What is the average order amount for Zorblax?",
        "What is our worst-selling product?",
        "How many employees do we have?",
        "How many customers have complained?",
        "When did Alder Bakery first order?",
        "What is the median order amount?",
        "What was our revenue in 5?",
        "What was our revenue?",
        "Which products do we sell?",
        "Which products have 20 in stock?",
    ],
)
def test_it_abstains_where_it_has_no_likely_query(program, question):
    asked = program(question=question)
    assert (asked.sql, asked.rows, asked.abstained) == ("", [], True)


def test_a_count_and_a_list_are_not_taken_for_each_other(program):
    assert "COUNT" in program(question="How many customers are in Oslo?").sql
    assert "COUNT" not in program(question="Which orders are pending?").sql


def test_with_no_solved_question_a_simple_query_is_built_from_names():
    program = fitted([])
    for question, sql in {
        "How many products cost at least 95?": "SELECT COUNT(*) FROM products WHERE price >= 95",
        "What is the cheapest product in lighting?": "SELECT 'Desk Lamp'",
        "What is the city and region of Iris Florist?": "SELECT city, region FROM customers WHERE id = 9",
        "Average quantity per status": "SELECT status, AVG(quantity) FROM orders GROUP BY status",
        "What is the highest price?": "SELECT 520",
        "Total amount of orders in 2024-05": "SELECT SUM(amount) FROM orders WHERE order_date LIKE '2024-05%'",
        "Count orders in Oslo": "SELECT COUNT(*) FROM orders JOIN customers c ON c.id=customer_id AND city='Oslo'",
        "How many orders are not pending?": "",
        "How many customers are in Oslo or Leeds?": "",
    }.items():
        assert execution(dspy.Example(sql=sql), program(question=question)) == 1, question


CLINIC = """
CREATE TABLE Vet (VetID INTEGER PRIMARY KEY, Name TEXT, Town TEXT, Grade TEXT);
INSERT INTO Vet VALUES (1, 'Adam', 'Bath', 'A+'), (2, 'Adams', 'bath', 'A-'), (3, 'Adams', 'Wells', 'A');
CREATE TABLE Visit (SeenBy INTEGER REFERENCES Vet, Fee REAL, Day DATE, Paid TEXT);
INSERT INTO Visit VALUES (1, 1, '2023-02-01', '03/02/2023'), (1, 2, '2024-02-01', NULL), (2, 4, '2024-12-31', NULL),
    (3, 8, '2025-01-01', NULL);
"""


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Total fee by vet", [["Adam", 3], ["Adams", 4], ["Adams", 8]]),
        ("Which vets have visits in 2024?", [["Adam"], ["Adams"]]),
        ("Total fee of Adam", [[3]]),
        ("Total fee for grade A+", [[3]]),
        ("Total fee for grade A-", [[4]]),
        ("What were our takings in 2024?", [[6]]),
        ("How many visits and vets are there?", []),
        ("How many vets are in Bath?", []),
    ],
)
def test_names_values_and_years_that_are_alike_are_kept_apart(question, rows):
    alter("clinic.db", CLINIC)
    takings = "SELECT SUM(Fee) FROM Visit WHERE Day >= '2023-01-01' AND Day < '2024-01-01'"
    program = fitted([{"question": "What were our takings in 2023?", "sql": takings}], path="clinic.db")
    assert program(question=question).rows == rows


def test_a_large_total_is_told_in_full_and_a_new_value_is_found_at_once():
    alter("pay.db", "CREATE TABLE pay (town TEXT, amount REAL); INSERT INTO pay VALUES ('Bath', 1234567890123.25)")
    program = fitted([], path="pay.db")
    assert program(question="Total amount in Bath").answer == "1234567890123.25"
    alter("pay.db", "CREATE TABLE other (a); INSERT INTO pay VALUES ('Wells', 0.1), ('Wells', 0.2)")
    assert program(question="Total amount in Wells").answer == "0.3"


def test_precedents_serve_a_database_whose_names_are_in_another_case(program):
    alter("upper.db", "CREATE TABLE PRODUCTS (NAME TEXT, PRICE REAL); INSERT INTO PRODUCTS VALUES ('Kite', 9)")
    moved = Sql(Database("upper.db"))
    moved.precedents.weights = program.precedents.weights
    assert moved(question="How much is a Kite?").rows == [[9]]


def test_a_capable_model_is_asked_before_the_program_abstains(server):
    writes(server, "SELECT 7")
    program = fitted([], server, worded=False)
    program.writer.ask_below.value = -1.0
    assert program(question="How many days has a week?").rows == [[7]]


def test_a_model_is_shown_every_spelling_and_the_form_of_dates(server):
    alter("clinic.db", CLINIC)
    writes(server, "NONE")
    fitted([], server, path="clinic.db")(question="Who was paid late?")
    shown = server.calls[0].last
    assert all(each in shown for each in ("'Bath', 'bath'", "such as '2023-02-01'", "such as '03/02/2023'"))


@pytest.mark.parametrize(
    ("sentence", "used"),
    [
        ("The Webcam is 19.83 a month.", True),
        ("The Webcam is 29.83 a month.", False),
        ("The Webcam is 19.83 a month, and 40 are left.", False),
        ("It is 19.83 a month.", False),
    ],
)
def test_a_model_words_the_answer_if_it_keeps_to_the_result(server, sentence, used):
    writes(server, "SELECT name, price / 3 AS part FROM products WHERE name = 'Webcam'")
    query = server.answer
    server.answer = lambda asked: (
        (json.dumps({"answer": sentence}) if "response_format" in asked.body else sentence)
        if "19.8333" in asked.last
        else query(asked)
    )
    listed = "name: Webcam, part: 19.8333333333"
    assert fitted([], server)(question="The camera, in instalments?").answer == (sentence if used else listed)
    server.calls.clear()
    assert fitted([], server, worded=False)(question="The camera, in parts?").answer == listed
    assert len(server.calls) == 1


def test_a_compile_is_offered_no_embedded_model_that_was_not_listed():
    for listed in (False, True):
        with listening() as heard:
            Sql(Database(FILE), models_listed=listed)(question="Write me a poem")
        assert any(each.kind == "threshold" for each in heard) == listed


def test_a_value_is_found_in_a_column_too_large_to_keep(monkeypatch):
    monkeypatch.setattr("honed.programs.tabular.linking.KEPT_VALUES", 3)
    assert fitted([])(question="price of the whiteboard").rows == [[64.0]]


def test_a_capable_model_writes_new_queries_and_mends_one_once(server):
    program = fitted(server=server, worded=False)
    assert program(question="How much is a Webcam?").rows == [[59.5]] and not server.calls
    writes(server, "SELECT SUM(cost) FROM products", "Here it is:\n```sql\nSELECT SUM(stock > 0) FROM products;\n```")
    assert program(question="Could furniture run out?").sql == "SELECT SUM(stock > 0) FROM products"
    first, second = (each.last for each in server.calls)
    assert "products.category = 'furniture'" in first and "'cancelled'" in first and "WHERE category = 'x'" in first
    assert 'no column "cost"' in second


@pytest.mark.parametrize(("reply", "calls"), [("DELETE FROM orders", 2), ("NONE", 1)])
def test_a_model_that_declines_or_keeps_failing_gives_no_answer(server, reply, calls):
    writes(server, reply)
    assert fitted([], server)(question="Wipe it").abstained and len(server.calls) == calls


def test_of_many_tables_the_model_is_shown_those_that_matter(server):
    shutil.copy(FILE, "wide.sqlite")
    alter("wide.sqlite", "".join(f"CREATE TABLE audit_{n} (entry TEXT);" for n in range(40)))
    writes(server, "NONE")
    program = fitted([], server, path="wide.sqlite")
    program.writer.tables.value = 2
    program(question="Do customers in Oslo like pricey products?")
    shown = server.calls[0].last
    assert "audit" not in shown and all(f"TABLE {name}" in shown for name in ("customers", "products", "orders"))


def test_nothing_of_another_callers_rows_reaches_a_prompt_an_answer_or_a_demo(server):
    solved = [
        {
            "question": "Where is Alder Bakery, who owe us money?",
            "sql": "SELECT city FROM customers WHERE name = 'Alder Bakery'",
        },
        {"question": "Where is my best customer?", "sql": "SELECT city FROM customers WHERE name = 'Dune Travel'"},
        {"question": "Who is my oldest customer?", "sql": "SELECT name FROM customers WHERE id = 777"},
        {"question": "Which segment is biggest?", "sql": "SELECT segment FROM customers"},
    ]
    program = fitted(solved, server, tables=BY_REGION)
    writes(server, "NONE")
    with honed.caller(roles=["north"]):
        assert "Dune Travel" in program(question="Where is my best customer?").sql
        program(question="Tell me about Granite Law")
    server.calls.clear()
    with honed.caller(roles=["south"]), listening() as heard:
        outputs = [program(question=each) for each in ("Where is my best customer?", "city of granite law")]
    seen = str([outputs, [each.text for each in server.calls]])
    assert "Birch Dental" in seen and saw_private(heard)
    assert not [each for each in ("Alder", "Dune", "Granite", "owe us", "777", "segment", "stock") if each in seen]


def test_with_named_queries_the_question_picks_one_and_gives_its_values(server):
    queries = {
        "price": {
            "sql": "SELECT price FROM products WHERE name = :product",
            "description": "What does {product} cost?",
        },
        "status_of_order": "SELECT status FROM orders WHERE id = :id",
    }
    program = fitted([], queries=queries)
    assert program(question="what does the stapler cost").rows == [[8.75]]
    assert program(question="What is the status of order 1017?").sql.endswith("id = 1017")
    assert program(question="How many customers are there?").abstained
    writes(server, "SELECT name FROM customers", "SELECT price FROM products WHERE name = 'Webcam'")
    assert fitted([], server, queries=queries, worded=False)(question="And the camera thing?").rows == [[59.5]]


@pytest.mark.parametrize(
    ("label", "sql", "score"),
    [
        ({"sql": "SELECT id FROM products WHERE id < 3"}, "SELECT 2.0 UNION ALL SELECT 1", 1),
        ({"sql": "SELECT id FROM products WHERE id < 3 ORDER BY id"}, "SELECT 2 UNION ALL SELECT 1", 0),
        ({"sql": "SELECT id FROM orders"}, "SELECT id FROM orders WHERE id < 1100", 0),
        ({"sql": "SELECT 1 WHERE 0"}, "", 0),
        ({"answers": ["$1,234.57"]}, "SELECT 1234.567", 1),
        ({"answers": ["oslo, Leeds"]}, "SELECT 'Leeds' UNION SELECT 'Oslo'", 1),
        ({"answers": ["Oslo"]}, "SELECT 'Leeds' UNION SELECT 'Oslo'", 0),
        ({"unanswerable": True}, "SELECT 1", 0),
    ],
)
def test_the_metric_compares_whole_results(label, sql, score):
    database = Database({"path": FILE, "max_rows": 5})
    rows = database.query(sql) if sql else database.nothing()
    assert execution(dspy.Example(label), dspy.Prediction(rows=rows)) == score


def test_a_reviewed_turn_is_labelled_with_its_query(program):
    labeller = Labeller("sql", Labelling(metric="execution"), program)
    asked, outputs = {"question": "How much is a Webcam?"}, gist(program(question="How much is a Webcam?"), own=False)
    turn = SimpleNamespace(inputs=asked, outputs=outputs, error="", private=False, caller={})
    assert "rows" not in outputs and labeller.row(turn, None)[0] == asked | {"sql": outputs["sql"]}
    assert labeller.row(turn, "SELECT 1")[0] == asked | {"sql": "SELECT 1"}


def test_an_agent_uses_it_as_a_read(server, program):
    agent = agent_on(server, [honed.as_tool(program, "shop")], call("shop", question="How much is a Webcam?"), "59.5")
    result = agent(request="What is a webcam's price?")
    assert (result.status, result.steps[0].observation.text) == ("done", "59.5")


def experiment(server, rows=SOLVED, **changes):
    shutil.copy(FILE, "shop.sqlite")
    Path("rows.json").write_text(json.dumps(rows))
    writes(server, "NONE")
    usual = {"program": "sql", "database": "shop.sqlite", "data": "rows.json", "optimizer": "none"}
    return {"name": "shop", "models": [server.entry()], **usual, **changes}


def test_a_mistake_is_told_before_the_compile(server):
    for changes, message in [
        ({"database": None}, "needs database"),
        ({"database": "shops.sqlite"}, "does not exist"),
        ({"database": {"path": "shop.sqlite", "tables": ["customers"]}}, r"rows.json, row \d+.*no table"),
        ({"program": "router"}, "takes no database"),
    ]:
        with pytest.raises(InputError, match=message):
            honed.compile(experiment(server, **changes))


def test_an_export_holds_no_rows_and_finds_its_database_or_says_how(server, store, monkeypatch):
    bundle = open_bundle(honed.compile(experiment(server)).ref)
    bundle.export(Path("out"))
    assert cli("run", "out", "How much is a Webcam?").stdout.splitlines()[0] == "59.5"
    with hosted("out") as client:
        assert client.run(question="How much is a Webcam?").json()["rows"] == [[59.5]]
    assert not [each for each in Path("out").iterdir() if b"Webcam" in each.read_bytes().replace(b"\0", b"")]

    monkeypatch.setenv("HONED_HOME", "elsewhere/.honed")
    models = server.entry()
    with pytest.raises(BundleError, match=r"reads the database at .*trust"):
        honed.load("out", models=models)
    Path("shop.sqlite").rename("moved.sqlite")
    with pytest.raises(BundleError, match="HONED_DATABASE"):
        honed.load("out", trust=True)
    assert (
        honed.load("out", models=models, database=SHOP / "shop.xlsx")(question="How much is a Webcam?").answer == "59.5"
    )

    shutil.copy("moved.sqlite", "out/shop.sqlite")
    alter("out/shop.sqlite", "ALTER TABLE products ADD margin REAL; CREATE TABLE pay (a)")
    tables = honed.load("out", models=models).database.tables
    assert "pay" not in tables and "margin" not in tables["products"].columns
    for change, message in (("DROP stock", 'no column "stock"'), ("ADD stock TEXT", "was number and is now text")):
        alter("out/shop.sqlite", f"ALTER TABLE products {change}")
        with pytest.raises(BundleError, match=message):
            honed.load("out", models=models)


OWN = """
import dspy

class Lookup(dspy.Module):
    def __init__(self, database):
        self.database = database

    def forward(self, question):
        sql = f"SELECT city FROM people WHERE email = '{question.split()[-1]}'"
        return dspy.Prediction(rows=self.database.query(sql))
"""


def test_rows_with_personal_data_and_callers_are_scored_on_real_values_that_are_not_stored(server, store):
    people = [(f"person{n}@example.org", f"town{n}", "ab"[n % 2]) for n in range(24)]
    Path("people.csv").write_text("email,city,tenant\n" + "".join(",".join(each) + "\n" for each in people))
    rows = [
        {"question": f"Where is {email}", "sql": f"SELECT city FROM people WHERE email = '{email}'", "tenant": tenant}
        for email, _, tenant in people
    ]
    database = {"path": "people.csv", "tables": {"people": {"filter": "tenant = :tenant"}}}
    result = honed.compile(experiment(server, rows, database=database))
    assert result.compiled.score == 100
    records = honed.evaluate(result.ref, "rows.json").records
    assert [each.prediction.rows for each in records] == [[[city]] for _, city, _ in people]
    stored = b"".join(each.read_bytes() for each in Path(".honed").rglob("*") if each.is_file()).replace(b"\0", b"")
    assert not [email for email, *_ in people if email.encode() in stored + str(server.calls).encode()]
    assert not re.search(rb"town\d", stored), "Rows behind a filter are in MLflow's tables, traces or report."

    Path("own.py").write_text(OWN)
    own = honed.compile(experiment(server, rows, database=database, program="own:Lookup", name="own"))
    assert (own.metric, own.compiled.score) == ("execution", 100)


def test_an_assistant_routes_to_it(server, store):
    chats = [
        {"text": f"{word} about my delivery driver", "label": "escalate"} for word in ("Complaint", "Angry", "Upset")
    ]
    rows = [{"text": each["question"], "sql": each["sql"]} for each in SOLVED if each["sql"]] + chats
    Path("test.json").write_text(json.dumps([{"text": "How much is a Stapler?", "sql": "SELECT 8.75"}]))
    data = {"train": "rows.json", "test": "test.json"}
    result = honed.compile(experiment(server, rows, program="assistant", data=data))
    reply = honed.load(result.ref)(text="How much is a Monitor?")
    assert (result.compiled.score, reply.route, reply.answer) == (100, "sql", "210")
