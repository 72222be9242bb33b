"""What only a server has: connecting, migrating, many writers, and losing the connection."""

import json
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import pytest

from bylgja.config.workspace import Workspace
from bylgja.model.errors import StorageError
from bylgja.store.postgres import engine
from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.store import open_store
from tests.store.making import add, change, crawl_alone, keys, on_postgresql, remove, run
from tests.store.making import sql as sql_in_file
from tests.support.home import wait_until
from tests.support.ports import free_port
from tests.support.servers import PASSWORD
from tests.support.shop import Shop


@pytest.fixture
def sql(home, postgres):
    return lambda *statement: postgres.sql(home.env["BYLGJA_DB"], *statement)


@pytest.fixture
def blank(home, postgres):
    with postgres.database(blank=True) as url:
        home.env["BYLGJA_DB"] = url
        yield url


def test_both_stores_have_the_same_tables_and_columns(home, postgres):
    with open_store(home.workspace), postgres.database() as url:
        in_file = sql_in_file(
            home,
            'SELECT t.name, c.name, c."notnull" OR c.pk FROM sqlite_master AS t, '
            "pragma_table_info(t.name) AS c WHERE t.type = 'table'",
        )
        on_server = postgres.sql(
            url,
            "SELECT table_name, column_name, is_nullable = 'NO', data_type, collation_name "
            "FROM information_schema.columns WHERE table_schema = 'public'",
        )
        version = postgres.sql(url, "SELECT max(version) FROM bylgja_format")
    own = ("sqlite_", "record_words", "bylgja_format", "lock_holders", "host_paces")
    shared = {row[:3] for row in on_server if not row[0].startswith(own)}
    expected = {row for row in in_file if not row[0].startswith(own)}
    assert shared == expected | {("records", "data_text", True)}
    assert {collation for *_, kind, collation in on_server if kind == "text"} == {"C"}
    assert version == sql_in_file(home, "PRAGMA user_version")


def test_reading_a_blank_database_finds_nothing_and_creates_nothing(blank, home, cli, sql):
    for command in ("search", "stats", "runs", "changes"):
        assert json.loads(cli(command, "--json").stdout) == []
    assert sql("SELECT * FROM pg_tables WHERE schemaname = 'public'") == []
    assert [each.name for each in home.path.iterdir()] == ["configs"]


def test_writers_start_together_from_nothing_and_a_cursor_misses_no_change(blank, home, cli):
    start, seen = threading.Barrier(6), [0]
    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(crawl_alone, home.workspace, f"s{n}", start) for n in range(6)]
        with open_store(home.workspace) as store:
            is_last_look = False
            while not is_last_look:
                is_last_look = all(writer.done() for writer in writers)
                seen += [event.id for event in store.changes.select(after=seen[-1])]
                time.sleep(0.005)
    assert [writer.exception() for writer in writers] == [None] * 6
    assert seen == list(range(601))
    assert "is ok: 600 records, 600 changes, 6 runs" in cli("db", "check").stdout


@on_postgresql
def test_a_later_change_is_never_committed_before_an_earlier_one(store, home, sql):
    def write_later():
        with open_store(home.workspace) as other:
            add(other, {"later": {}}, source="jobs")

    with ThreadPoolExecutor(1) as pool, store.transaction():
        add(store, {"earlier": {}})
        pool.submit(write_later)
        wait_until(
            lambda: sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
        )
        assert sql("SELECT id FROM changes") == []
    assert [event.key for event in store.changes.select()] == ["earlier", "later"]


@on_postgresql
def test_a_fault_that_was_passed_over_still_fails_its_transaction(store):
    with pytest.raises(StorageError, match="undone"), store.transaction():
        add(store, {"a": {}})
        with pytest.raises(StorageError):
            add(store, {"a": {}})
    assert keys(store) == []


@pytest.mark.parametrize(
    ("statement", "way_out"),
    [
        ("CREATE TABLE runs (miles INTEGER)", "another program's tables"),
        ("CREATE TABLE bylgja_format AS SELECT 9999 AS version", "Upgrade bylgja"),
    ],
)
def test_a_foreign_or_newer_database_is_refused_untouched(blank, home, sql, statement, way_out):
    sql(statement)
    with pytest.raises(StorageError, match=way_out), open_store(home.workspace):
        pass
    assert len(sql("SELECT * FROM pg_tables WHERE schemaname = 'public'")) == 1


@on_postgresql
def test_a_migration_is_all_or_nothing_and_may_take_a_views_name(
    store, home, sql, tmp_path, monkeypatch
):
    store.records.describe("shop", "retail", ["n"])
    add(store, {"a": {"n": 1}})
    folder = shutil.copytree(PostgresDatabase._migrations, tmp_path / "migrations")
    monkeypatch.setattr(PostgresDatabase, "_migrations", folder)
    (folder / "0900_later.sql").write_text("CREATE TABLE shop (a TEXT); SELECT 1 / 0;")
    with pytest.raises(StorageError, match="by zero"), open_store(home.workspace):
        pass
    assert sql("SELECT n FROM shop") == [("1",)]
    (folder / "0900_later.sql").write_text("CREATE TABLE shop (a TEXT);")
    with open_store(home.workspace, create=False):
        assert sql("SELECT n FROM source_shop") == [("1",)]


@on_postgresql
def test_a_reader_uses_older_tables_and_a_check_follows_each_migration(
    store, home, cli, sql, tmp_path, monkeypatch
):
    add(store, {"a": {"title": "lamp"}})
    folder = shutil.copytree(PostgresDatabase._migrations, tmp_path / "migrations")
    monkeypatch.setattr(PostgresDatabase, "_migrations", folder)
    (folder / "0900_later.sql").write_text(
        "CREATE TABLE IF NOT EXISTS notes (a TEXT); CREATE INDEX notes_by_a ON notes (a);"
        "DROP INDEX runs_by_time; DROP TABLE library_tags;"
    )
    url = home.env["BYLGJA_DB"]
    home.env["BYLGJA_DB"] += "?options=-cdefault_transaction_read_only%3Don"
    assert "lamp" in cli("search", "lamp").stdout
    assert "is ok" in cli("db", "check").stdout
    home.env["BYLGJA_DB"] = url
    assert "is ok" in cli("db", "check").stdout
    sql("DROP INDEX notes_by_a")
    assert "notes_by_a is missing" in cli("db", "check", code=1).stdout


@on_postgresql
def test_records_are_jsonb_with_a_view_for_any_source_and_field(store, sql):
    long = "þ" * 40
    values = {"Price": 1.5, "price": [2], "it's $1?": "a\x00\\u0000", long: 4, f"{long}x": 5, "": 6}
    for source in ("runs", "pg_class", "my shop%"):
        store.records.describe(source, "retail", ["Price"])
        store.records.describe(source, "retail", list(values))
        add(store, {"a": values, "gone": values}, source=source)
        remove(store, "gone", source)
    for view in ("source_runs", "source_pg_class", "my shop%"):
        [row] = sql(f'SELECT * FROM "{view}"')
        assert row[:6] == ("1.5", "[2]", "a\ufffd\\u0000", "4", "5", "6")
    assert sql("""SELECT count(*) FROM records WHERE data @> '{"price": [2]}'""") == [(6,)]


@on_postgresql
def test_a_view_that_a_user_has_built_on_does_not_stop_a_crawl(store, sql):
    store.records.describe("shop", "retail", ["n"])
    sql("CREATE VIEW mine AS SELECT n FROM shop")
    store.records.describe("shop", "retail", ["n", "m"])
    add(store, {"a": {"n": 1, "m": 2}})
    assert sql("SELECT n FROM mine") == [("1",)]
    sql("DROP VIEW mine")
    store.records.describe("shop", "retail", ["n", "m"])
    assert sql("SELECT m FROM shop") == [("2",)]


@on_postgresql
@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("UPDATE record_words SET record_id = -record_id", "index of words"),
        ("UPDATE records SET data_text = replace(data_text, 'Brass', 'Steel')", "index of words"),
        ("DELETE FROM record_terms", "index of values"),
        ("DROP INDEX records_by_url", "records_by_url is missing"),
        ("DROP TABLE record_words", "record_words is missing"),
        ("DROP VIEW shop", "view of shop"),
    ],
)
def test_a_check_finds_what_disagrees_and_a_rebuild_mends_it(store, cli, sql, damage, problem):
    store.records.describe("shop", "retail", ["title", "price"])
    add(store, {"a": {"title": "Brass lamp", "price": 5}, "b": {"title": "東京", "price": 6}})
    sql(damage)
    found = cli("db", "check", code=1).stdout
    assert (problem in found, PASSWORD in found) == (True, False)
    assert json.loads(cli("db", "check", "--rebuild", "--json").stdout)["ok"]
    assert keys(store, "lamp", where="price=5") == ["a"]


@on_postgresql
def test_the_commands_named_for_a_backup_and_a_restore_work(store, home, cli, postgres):
    def follow(message):
        assert PASSWORD not in message
        program, *arguments = shlex.split(message.partition("with: ")[2])
        command = [postgres.programs / program, *arguments]
        subprocess.run(command, cwd=home.path, env={"PGPASSWORD": PASSWORD}, check=True)

    store.records.describe("shop", "retail", ["title"])
    add(store, {"a": {"title": "lamp"}})
    store.runs.save(run())
    assert "Deleted 0 runs" in cli("db", "prune").stdout
    follow(cli("db", "backup", code=2).stderr)
    with postgres.database(blank=True) as url:
        home.env["BYLGJA_DB"] = url
        follow(cli("db", "restore", code=2).stderr)
        with open_store(home.workspace) as restored:
            change(restored, "a", {"title": "torch"})
        assert "is ok: 1 record, 2 changes, 1 run" in cli("db", "check").stdout


@on_postgresql
def test_a_role_that_may_only_read_can_search_but_not_write(store, home, cli, sql):
    add(store, {"a": {"title": "lamp"}})
    for status in ("failed", "success", "running"):
        store.runs.save(run(at=datetime(2020, 1, 1, tzinfo=UTC), status=status))
    sql(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    home.env["BYLGJA_DB"] = home.env["BYLGJA_DB"].replace(f"tester:{PASSWORD}", "reader")
    home.env["PGPASSWORD"] = PASSWORD
    assert "lamp" in cli("search", "lamp").stdout
    assert "running" in cli("runs").stdout
    assert "grant this role" in cli("db", "prune", code=1).stderr


@on_postgresql
def test_two_schemas_are_two_stores_with_their_own_locks(store, home, sql):
    sql("CREATE SCHEMA other")
    home.env["BYLGJA_DB"] += "?options=-csearch_path%3Dother"
    with store.locks.acquire("shop", "one"), open_store(home.workspace) as other:
        add(other, {"a": {}})
        assert (keys(store), other.locks.is_held("shop")) == ([], False)


@on_postgresql
def test_a_store_that_lost_its_connection_has_no_lock_and_never_writes_again(store, home, postgres):
    with store.locks.acquire("shop", "run 1"):
        store.confirm()
        postgres.disconnect(home.env["BYLGJA_DB"])
        with open_store(home.workspace) as other, other.locks.acquire("shop", "run 2"):
            for attempt in (store.confirm, partial(add, store, {"a": {}}), store.confirm):
                with pytest.raises(StorageError, match="Lost the connection"):
                    attempt()
            assert keys(other) == []


def test_a_run_that_loses_its_connection_stops_and_the_next_finishes(
    on_postgres, site, home, postgres, sql
):
    shop, stored_by_then = Shop(site, home, count=40, per_page=40), []
    shop.configure(request={"concurrency": 1})
    answer = site.fallback

    def answer_and_cut(visit):
        if visit.path == "/p/3" and not stored_by_then:
            wait_until(lambda: sql("SELECT 1 FROM records"))
            postgres.disconnect(on_postgres)
            stored_by_then.append(sql("SELECT count(*) FROM records"))
        return answer(visit)

    site.fallback, shop.delay = answer_and_cut, 0.1
    cut = shop.crawl()
    assert (cut.status, cut.cause) == ("failed", "storage")
    assert len(shop.asked_for()) < 40
    assert wait_until(lambda: stored_by_then) == [sql("SELECT count(*) FROM records")]
    log = (home.workspace.log_dir / "shop.log").read_text()
    assert ("Lost the connection" in log, PASSWORD in log) == (True, False)
    shop.delay = 0
    assert shop.crawl().status == "success"
    assert sql("SELECT count(*) FROM changes") == [(40,)]


@on_postgresql
def test_a_machine_whose_clock_is_ahead_sees_the_same_wait(store, home, monkeypatch):
    figures = {"next_at": time.time() + 100, "held_until": 0, "gap_seconds": 2}
    store.pace.update("shop.example", lambda _: figures)
    ahead = SimpleNamespace(time=lambda: time.time() + 3600, monotonic=time.monotonic)
    monkeypatch.setattr(engine, "time", ahead)
    with open_store(home.workspace) as other:
        seen = other.pace.update("shop.example", dict)
    assert seen == {**figures, "next_at": pytest.approx(figures["next_at"] + 3600, abs=5)}


@pytest.mark.parametrize(
    ("url", "code", "cause"),
    [
        ("postgresql://tester:hunter2@127.0.0.1:{closed}/x", 1, "refused. Check that the server"),
        ("postgres://127.0.0.1:{closed}/x?user=tester&password=hunter2", 1, "refused"),
        ("postgresql://tester:hunter2@127.0.0.1:{open}/x", 1, "Check the user and the password"),
        (f"postgresql://tester:{PASSWORD}@127.0.0.1:{{open}}/x", 1, "does not exist. Create it"),
        ("postgresql://tester:hunter2%zz@127.0.0.1:{closed}/x", 2, "% as %25"),
        ("postgresql://tester:a@hunter2@127.0.0.1:{closed}/x", 2, "@ as %40"),
        ("postgresql://tester:hunter2/a@127.0.0.1:{closed}/x", 2, "/ as %2F"),
        ("postgresql://127.0.0.1:hunter2/x", 2, "USER:PASSWORD@HOST"),
        ("mysql://tester:hunter2@127.0.0.1:{closed}/x", 2, "names no PostgreSQL database"),
    ],
)
def test_a_server_that_cannot_be_used_is_named_without_its_password(
    home, cli, postgres, url, code, cause
):
    home.env["BYLGJA_DB"] = url.format(closed=free_port(), open=postgres.port)
    for command in (["stats"], ["db", "check"]):
        message = cli(*command, code=code).output
        assert cause in message
        assert "hunter2" not in message and PASSWORD not in message


def test_a_server_that_never_answers_is_given_up(home, cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        home.env["BYLGJA_DB"] = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/x"
        assert "timeout" in cli("stats", code=1).stderr


def test_a_turn_that_found_the_server_down_is_taken_when_it_is_back(on_postgres, site, home, sql):
    Shop(site, home, count=1)
    home.workspace.schedule_file.write_text("schedules: {often: {source: shop, cron: '* * * * *'}}")
    home.env["BYLGJA_DB"] = f"postgresql://tester:hunter2@127.0.0.1:{free_port()}/x"
    message = home.run("schedule", "run", "often", "--if-due", code=1).stderr
    assert ("refused" in message, "hunter2" in message) == (True, False)
    home.env["BYLGJA_DB"] = on_postgres
    home.run("schedule", "run", "often", "--if-due")
    assert sql("SELECT schedule, status FROM runs") == [("often", "success")]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres, tmp_path):
    postgres.sql(
        postgres.url("postgres"), "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0"
    )
    workspace = Workspace(tmp_path, {"BYLGJA_DB": postgres.url("latin")})
    with pytest.raises(StorageError, match="createdb --encoding UTF8"), open_store(workspace):
        pass


def test_without_its_extra_the_install_command_is_named(home, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "bylgja.store.postgres.connection")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    home.env["BYLGJA_DB"] = f"postgresql://127.0.0.1:{free_port()}/x"
    assert "[postgres]" in cli("stats", code=1).stderr
