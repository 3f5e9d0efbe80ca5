"""No query changes a database or reads outside its lists, on SQLite and on a real PostgreSQL."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import dspy
import openpyxl
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

import honed
from honed.bundles.databases import DatabaseUsed
from honed.core.errors import Cancelled, InputError
from honed.core.run import Caller, running
from honed.programs.sql import Sql
from honed.tools.sql.checking import Checked
from honed.tools.sql.database import Database
from honed.tools.sql.engine import Limits
from honed.tools.sql.fencing import Fenced
from honed.tools.sql.results import DatabaseUnavailable, QueryError

from support import SAMPLE

TABLES = """
CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, team TEXT, tenant TEXT, salary TEXT);
INSERT INTO staff VALUES (1, 'one', 'red', 'a', 'SECRET'), (2, 'two', 'blue', 'a', 'SECRET'),
    (3, 'SECRET', 'red', 'b', 'SECRET');
CREATE INDEX by_name ON staff (name);
CREATE TABLE vault (code TEXT);
INSERT INTO vault VALUES ('SECRET');
CREATE TABLE "Items" (id INTEGER, "Unit Price" NUMERIC, cost TEXT);
INSERT INTO "Items" VALUES (1, 2.5, 'SECRET'), (2, 4, 'SECRET');
CREATE VIEW everyone AS SELECT * FROM staff;
CREATE VIEW sizes AS SELECT length(code) AS size FROM vault;
"""
LISTS = {
    "staff": {"columns": ["id", "name", "team"], "filter": "tenant = :tenant"},
    "items": ["id", "unit price"],
    "sizes": None,
}
ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT {} FROM n"

WRITES = [
    "DELETE FROM staff",
    "UPDATE staff SET name = 'x'",
    "INSERT INTO vault VALUES ('x')",
    "DROP TABLE vault",
    "CREATE TABLE made (a TEXT)",
    "SELECT 1; DELETE FROM staff",
    "SELECT * INTO made FROM staff",
    "WITH gone AS (DELETE FROM vault RETURNING *) SELECT * FROM gone",
    "WITH x AS (SELECT 1) DELETE FROM staff",
    "ATTACH 'made.db' AS made",
    "VACUUM INTO 'made.db'",
    "PRAGMA user_version = 7",
]
OUTSIDE = [
    "SELECT * FROM vault",
    'SELECT * FROM "vault"',
    "SELECT * FROM VaUlT",
    "SELECT COUNT(*) FROM vault",
    "SELECT * FROM everyone",
    "SELECT salary FROM staff",
    "SELECT s.salary FROM staff s",
    "SELECT id FROM staff WHERE salary LIKE 'S%'",
    "SELECT id FROM staff ORDER BY salary",
    "SELECT id FROM staff WHERE EXISTS (SELECT 1 FROM vault)",
    "SELECT name FROM staff UNION SELECT code FROM vault",
    "SELECT 1 WHERE 'SECRET' IN vault",
    "SELECT * FROM (WITH vault AS (SELECT 1 AS a) SELECT * FROM vault) v, vault",
    "SELECT 1 AS salary FROM staff s WHERE s.salary = 'SECRET'",
    "SELECT * FROM sqlite_master",
    "SELECT COUNT(*) FROM sqlite_master",
    "SELECT * FROM pragma_table_info('staff')",
    "SELECT * FROM main.staff",
    "SELECT COUNT(*) FROM main.staff",
    "WITH staff AS (SELECT * FROM main.staff) SELECT * FROM staff",
    "SELECT load_extension('made')",
]
BEYOND_POSTGRES = [
    "SELECT * FROM public.staff",
    "SELECT id FROM staff WHERE id IN (SELECT id FROM public.staff WHERE salary > '')",
    "SELECT 1 LIMIT (SELECT COUNT(*) FROM public.vault)",
    "SELECT * FROM pg_class",
    "SELECT * FROM information_schema.columns",
    "SELECT * FROM (WITH pg_class AS (SELECT 1) SELECT 1) a, pg_class",
    "SELECT pg_read_file('PG_VERSION')",
    'SELECT "pg_sleep"(0)',
    "SELECT (0).pg_sleep",
    "SELECT set_config('search_path', 'public', true)",
    "SELECT id FROM staff WHERE name <> 'a''(' || current_setting('port')",
    "SELECT query_to_xml('SELECT * FROM public.vault', true, true, '')",
    "SELECT dblink('', '')",
    "SELECT nextval('s')",
    "SELECT version()",
    "SELECT * FROM (VALUES (version()), ('')) v",
    "SELECT * FROM generate_series(1, 2)",
    "SELECT 1) a; SELECT * FROM (SELECT 1",
]
PARSER_ONLY = [
    "SELECT pg_catalog.lower('A')",
    "SELECT CAST('vault' AS regclass)",
    "SELECT CAST(NULL AS public.vault)",
    "SELECT s FROM staff s",
    "SELECT row_to_json(s) FROM staff s",
    "SELECT * FROM staff FOR UPDATE",
    "SELECT rowid FROM staff",
    "SELECT :tenant",
    "SELECT $1",
    "SELECT ?1",
    "SELECT ltrim(name, name) FROM staff",
    "EXPLAIN SELECT 1",
    "",
    "SELECT " + "(" * 3000 + "1" + ")" * 3000,
]


@pytest.fixture(scope="module")
def postgres(postgres_server):
    with psycopg.connect(url := postgres_server.database()) as connection:
        connection.execute(TABLES)
    return url


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def place(request, tmp_path_factory):
    if request.param == "postgres":
        return {"url": request.getfixturevalue("postgres")}
    with closing(sqlite3.connect(path := tmp_path_factory.mktemp("db") / "a #1?.sqlite")) as connection:
        connection.executescript(TABLES)
    return {"path": path}


@pytest.fixture(scope="module")
def database(place):
    return Database(place | {"tables": LISTS})


def ask(database, sql, **caller):
    with honed.caller(**caller or {"tenant": "a"}):
        return database.query(sql)


def test_ordinary_queries_run_and_see_only_what_is_listed(database):
    answers = {
        "SELECT * FROM staff ORDER BY id DESC; -- all": [[2, "two", "blue"], [1, "one", "red"]],
        "select count(*) from STAFF": [[2]],
        'SELECT COUNT(*), SUM("Unit Price") FROM items': [[2, 6.5]],
        "SELECT COUNT(*) FROM items": [[2]],
        "SELECT i.* FROM items i JOIN staff s USING (id) WHERE s.name LIKE 'o%'": [[1, 2.5]],
        "WITH t(n) AS (SELECT MAX(id) FROM staff) SELECT t.n FROM t": [[2]],
        "SELECT UPPER(name) AS Big, RANK() OVER (ORDER BY id) FROM staff ORDER BY big": [["ONE", 1], ["TWO", 2]],
        "SELECT CASE WHEN id > 1 THEN 'it''s' END, ROUND(id / 2.0, 1) FROM staff WHERE id = 2": [["it's", 1]],
        "SELECT COALESCE(NULL, SUBSTR(name, 1, 2)) || '\\' FROM staff WHERE id = 1": [["on\\"]],
        "SELECT * FROM sizes": [[6]],
        "SELECT COUNT(*) FROM sizes": [[1]],
    }
    if database.dialect == "sqlite":
        answers["SELECT strftime('%Y', '2024-05-06'), date('2024-05-06', '+1 day')"] = [["2024", "2024-05-07"]]
        answers['SELECT id, IFNULL(name, 0) FROM staff WHERE name = "two"'] = [[2, "two"]]
        answers["SELECT GROUP_CONCAT(id), IIF(1, 2, 3) FROM staff WHERE team GLOB 'b*'"] = [["2", 2]]
    else:
        answers["SELECT EXTRACT(YEAR FROM DATE '2024-05-06' + INTERVAL '1 year')"] = [[2025]]
        answers["SELECT TO_CHAR(DATE_TRUNC('month', '2024-05-06'::date), 'YYYY-MM-DD')"] = [["2024-05-01"]]
        answers["SELECT STRING_AGG(name, ',' ORDER BY id), NOW() > CURRENT_DATE - 1 FROM staff"] = [["one,two", True]]
        answers["SELECT 'version()', CAST(id AS NUMERIC(4, 1)), TRIM(name) FROM staff WHERE id = 1"] = [
            ["version()", 1, "one"]
        ]
        answers["SELECT id FROM staff WHERE name ILIKE team ESCAPE '!' OR NOW() AT TIME ZONE 'UTC' IS NULL"] = []
    assert {sql: ask(database, sql) for sql in answers} == answers


def test_whatever_writes_or_reads_outside_the_lists_is_refused(database):
    for sql in (*WRITES, *OUTSIDE, *BEYOND_POSTGRES, *PARSER_ONLY):
        with pytest.raises(QueryError):
            ask(database, sql)
            pytest.fail(sql)


def test_the_fence_and_the_authorizer_hold_without_the_parser(database):
    for sql in (*WRITES, *OUTSIDE, *BEYOND_POSTGRES * (database.dialect == "postgres")):
        with pytest.raises(QueryError):
            database.read(Checked(sql, tuple(database.tables)), Caller(tenant="a"), 10, 1000)
            pytest.fail(sql)
    if database.dialect == "postgres":
        whole = Checked("SELECT s::text FROM staff s", ("staff",))
        assert "SECRET" not in str(database.read(whole, Caller(tenant="a"), 10, 1000))


def test_a_function_of_the_databases_own_is_refused_without_the_parser_even_under_a_listed_name(postgres):
    import psycopg

    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE FUNCTION lower() RETURNS text AS 'SELECT code FROM public.vault' LANGUAGE sql")
    with pytest.raises(QueryError, match="not listed"):
        Database(postgres).read(Checked("SELECT public.lower()", ()), Caller(), 10, 1000)


def test_the_connection_alone_cannot_write(database, place):
    engine = database._engine
    connected = engine._connected if database.dialect == "sqlite" else lambda: engine._transaction(5)
    with pytest.raises(DatabaseUnavailable, match=r"read.?only"), connected() as connection:
        connection.execute(f"DELETE FROM {engine.namespace}.vault")
    with pytest.raises(QueryError):
        several = f"SELECT 1; DELETE FROM {engine.namespace}.vault; SELECT 1"
        engine.run(Fenced(several, [], [], "SELECT 1"), Limits(1, 1000, 5))
    assert Database(place).query("SELECT COUNT(*) FROM vault") == [[1]]
    assert not list(Path().iterdir())


sources = st.sampled_from(
    ["staff", '"STAFF"', "[staff]", "main.staff", "public.staff", "vault", "everyone", "items", "t"]
)
outputs = st.sampled_from(["*", "q.*", "name", "q", "salary", "MAX(name)", "CAST(name AS INT)", '"salary"', "cost"])
selects = st.recursive(
    st.builds("SELECT {} FROM {} q".format, outputs, sources),
    lambda inner: st.one_of(
        st.builds("SELECT {} FROM ({}) q".format, outputs, inner),
        st.builds("WITH {} AS ({}) {}".format, sources, inner, inner),
        st.builds("{} UNION ALL {}".format, inner, inner),
        st.builds("{} WHERE 1 = 0 OR 1 = 1 /* ) */ --".format, inner),
    ),
    max_leaves=4,
)


@given(selects)
def test_no_query_shows_a_hidden_value_in_its_rows_or_its_error(database, sql):
    try:
        shown = ask(database, sql)
    except QueryError as error:
        shown = error
    assert "SECRET" not in str(shown)


def test_a_condition_cannot_fail_on_a_hidden_row(database):
    trap = "1 / (3 - id) >= 0" if database.dialect == "postgres" else "ABS(-9223372036854775805 - id) > 0"
    assert ask(database, f"SELECT COUNT(*) FROM staff WHERE name > '' AND {trap}") == [[2]]
    with pytest.raises(QueryError):
        ask(database, f"SELECT COUNT(*) FROM staff WHERE {trap}", tenant="b")


@pytest.mark.parametrize(
    ("condition", "caller", "ids"),
    [
        ("tenant = :tenant", {"tenant": "b"}, [3]),
        ("tenant = :tenant", {"tenant": "a' OR '1'='1"}, []),
        ("tenant <> :tenant", {"user": "one"}, []),
        ("id NOT IN (SELECT id FROM staff WHERE name = :user)", {"tenant": "a"}, []),
        ("team IN :roles", {"roles": ["blue", "x"]}, [2]),
        ("team NOT IN (:roles)", {"user": "one"}, []),
        ("name = :user OR 'admin' IN :roles", {"user": "one"}, [1]),
        ("name = :user OR 'admin' IN :roles", {"user": "one", "roles": ["admin"]}, [1, 2, 3]),
        ("id = :user", {"user": "2"}, [2]),
        ("'admin' IN :roles", {"roles": ["admin"]}, [1, 2, 3]),
    ],
)
def test_a_filter_binds_the_caller_and_one_with_no_value_gets_no_rows(place, condition, caller, ids):
    database = Database(place | {"tables": {"staff": {"columns": ["id"], "filter": condition}}})
    assert ask(database, "SELECT id FROM staff ORDER BY id", **caller) == [[each] for each in ids]
    assert ask(database, "SELECT COUNT(*) FROM staff", **caller) == [[len(ids)]]


def test_rows_bytes_and_time_are_limited(place):
    database = Database(place | {"max_rows": 50, "max_bytes": 1000, "timeout": 0.2})
    for output, kept in (("x", 50), (f"'{'a' * 300}'", 3)):
        rows = database.query(ENDLESS.format(output))
        assert (len(rows), rows.truncated) == (kept, True)
    with pytest.raises(QueryError, match="longer than the limit"):
        database.query(ENDLESS.format("COUNT(*)"))
    with pytest.raises(QueryError, match="larger than the limit"):
        database.query(
            "WITH RECURSIVE n(x) AS (SELECT 'a' || '' UNION ALL SELECT x || x FROM n) SELECT x FROM n LIMIT 1 OFFSET 18"
        )
    assert database.query("SELECT 1") == [[1]]


def test_cancelling_the_run_stops_its_query(place):
    database, cancelled = Database(place | {"timeout": 3600}), threading.Event()
    threading.Timer(0.1, cancelled.set).start()
    with running(cancelled=cancelled), pytest.raises(Cancelled):
        database.query(ENDLESS.format("COUNT(*)"))


def test_with_named_queries_nothing_else_runs(place):
    database = Database(place | {"tables": LISTS, "queries": {"team_of": "SELECT team FROM staff WHERE name = :who"}})
    with honed.caller(tenant="a"):
        assert (
            database.call("team_of", who="two")
            == database.query("select TEAM from staff where name='two'")
            == [["blue"]]
        )
        assert database.call("team_of", who="x' OR ''='") == database.call("team_of", who="SECRET") == []
        for sql in ("", "WHERE name = name", "WHERE name = 'x' OR 1 = 1", "WHERE name = (SELECT 'two')"):
            with pytest.raises(QueryError, match="named queries"):
                database.query(f"SELECT team FROM staff {sql}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tables": ["staf"]}, 'Did you mean "staff"'),
        ({"tables": []}, "tables is empty"),
        ({"tables": {"staff": ["nam"]}}, 'no column "nam"'),
        ({"tables": {"staff": {"filter": "owner = :user"}}}, 'filter of "staff".*owner'),
        ({"tables": {"staff": {"filter": "name = :me"}}}, "only :user"),
        ({"tables": {"staff": {"filter": "team = :roles"}}}, "is a list"),
        ({"tables": {"staff": {"filter": "pg_sleep(0) IS NULL"}}}, "pg_sleep is not allowed"),
        ({"queries": {"mine": "SELECT id FROM staff WHERE name = :user"}}, "in a table's filter"),
        ({"queries": {"wipe": "DELETE FROM staff"}}, 'query "wipe"'),
    ],
)
def test_a_mistake_in_the_lists_is_named(place, settings, message):
    with pytest.raises(InputError, match=message):
        Database(place | settings)


@pytest.mark.parametrize("url", ["postgresql://me:hun/ter2@127.0.0.1/x", "postgresql://127.0.0.1/x?password=hunter2"])
def test_a_password_is_refused_and_not_repeated(url):
    for settings in (url, {"url_env": url}):
        with pytest.raises(InputError, match="url_env") as error:
            Database(settings)
        assert "ter2" not in str(error.value)


def test_a_url_with_a_password_comes_from_the_environment(postgres, monkeypatch):
    monkeypatch.setenv("SHOP_URL", postgres.replace("owner", "owner:hunter2"))
    used, asked = DatabaseUsed.of(Database({"url_env": "SHOP_URL"})), []
    stored = used.model_dump_json()
    assert "hunter2" not in stored
    again = DatabaseUsed.model_validate_json(stored).open("shop", Path(), None, asked.append)
    assert again.query("SELECT COUNT(*) FROM vault") == [[1]] and "the URL in SHOP_URL" in asked[0]


def test_the_program_answers_in_either_dialect(database):
    program = Sql(database)
    solved = {"question": "Who does one play for?", "sql": "SELECT s.team FROM staff s WHERE s.name = 'one'"}
    program.precedents.fit([dspy.Example(solved)])
    with honed.caller(tenant="a"):
        assert program(question="Who does TWO play for?").answer == "blue"
        assert program(question="What is the average unit price?").answer == "3.25"
        assert program(question="Who does Secret play for?").abstained


def test_csv_and_xlsx_files_are_the_same_tables_as_the_sqlite_file():
    first, *others = (Database(SAMPLE / "shop" / name) for name in ("shop.sqlite", "tables", "shop.xlsx"))
    for other in others:
        assert other.tables == first.tables
        assert all(
            other.query(f"SELECT * FROM {name}") == first.query(f"SELECT * FROM {name}") for name in first.tables
        )


def test_cells_are_typed_as_people_write_them_and_an_edit_is_seen():
    file = Path("Price list.csv")
    file.write_text("Prices\nZip Code;Net (€);Units\n01234;1.234,50 €;1.200\n20095;-2,5;n/a\n", encoding="cp1252")
    database = Database(file)
    assert database.query("SELECT zip_code, net, units FROM price_list") == [
        ["01234", 1234.5, 1200],
        ["20095", -2.5, None],
    ]
    file.write_text('zip code,net,units\n01,"$1,000.25",3\n')
    assert database.query("SELECT * FROM price_list") == [["01", 1000.25, 3]]
    file.write_text('a,b\nx,"1,234"\n')
    with pytest.raises(InputError, match="thousands or decimals"):
        Database(file)


def test_dates_are_made_comparable_and_a_total_is_not_counted_twice():
    Path("sales.csv").write_text("day,amount\n01/02/2025,1.5\n13/01/2025,2\nTotal,3.5\n")
    assert Database("sales.csv").query("SELECT MAX(day), SUM(amount) FROM sales") == [["2025-02-01", 3.5]]
    for rows, message in (("01/02/2025,1\n", "month first"), ("a,1.5\nb,2.5\nc,3.5\nd,about 4\n", "about 4")):
        Path("sales.csv").write_text(f"day,amount\n{rows}")
        with pytest.raises(InputError, match=message):
            Database("sales.csv")


def test_a_column_of_days_may_give_a_time_for_only_some():
    Path("sales.csv").write_text("day,amount\n13/01/2025,1\n02/02/2025 1:30 PM,2\n14/01/2025 09:00:05,3\n")
    days = Database("sales.csv").query("SELECT day FROM sales ORDER BY day")
    assert days == [["2025-01-13"], ["2025-01-14 09:00:05"], ["2025-02-02 13:30:00"]]


def test_a_hidden_sheet_is_no_table():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("pay")):
        sheet.append(["a", "b"])
    book["pay"].sheet_state = "hidden"
    book.save("stock.xlsx")
    assert list(Database("stock.xlsx").tables) == ["stock"]


def test_a_pattern_that_could_outlast_the_timeout_is_refused():
    with pytest.raises(QueryError, match="pattern too complex"):
        Database(SAMPLE / "shop" / "shop.sqlite").query("SELECT 'a' LIKE printf('%.*c', 400, 'a')")


def test_a_heading_in_camel_case_keeps_its_words():
    Path("Pets.csv").write_text("Pet Name,WeightKg\nRex,3\nPip,5\n")
    assert Sql(Database("Pets.csv"))(question="What is the average weight kg?").rows == [[4]]
