import fcntl
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bylgja.store.store import open_store
from tests.store.making import on_sqlite
from tests.support.home import wait_until

HOLD = """
import sys, time, pathlib
from bylgja.config.workspace import Workspace
from bylgja.store.store import open_store
with open_store(Workspace.at(pathlib.Path(sys.argv[1]))) as store:
    lock = store.locks.acquire("shop", "the child")
    print(flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("name", ["shop", "schedule:a/../b", "þ" * 200])
def test_a_lock_has_one_holder_who_is_named(store, name):
    assert store.locks.holder(name) is None
    with store.locks.acquire(name, "run 1"):
        assert store.locks.acquire(name, "run 2") is None
        assert store.locks.holder(name) == "run 1"
        assert not store.locks.is_held(f"{name}x")
    assert not store.locks.is_held(name)


def test_a_lock_dies_with_its_process(store, home):
    command = [sys.executable, "-c", HOLD, home.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | home.env) as child:
        child.stdout.readline()
        holder = store.locks.holder("shop")
        child.kill()
    assert holder == "the child"
    wait_until(lambda: store.locks.holder("shop") is None)


def test_a_lock_keeps_another_store_out_and_is_seen_there(store, home):
    with open_store(home.workspace) as other:
        with store.locks.acquire("shop", "run 1"), store.transaction():
            assert other.locks.acquire("shop", "run 2") is None
            assert (other.locks.holder("shop"), other.locks.held()) == ("run 1", ["shop"])
        with other.locks.acquire("shop", "run 2"):
            assert store.locks.holder("shop") == "run 2"


def test_a_program_that_the_holder_starts_does_not_inherit_the_lock(store):
    with store.locks.acquire("shop", "run"):
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, close_fds=False)
    with child:
        assert not store.locks.is_held("shop")


@on_sqlite
def test_a_look_at_a_lock_does_not_turn_a_run_away(store, home):
    store.locks.acquire("shop", "earlier").release()
    looking = (home.path / "data/locks/shop.lock").open()
    fcntl.flock(looking, fcntl.LOCK_SH)
    threading.Timer(0.05, looking.close).start()
    with store.locks.acquire("shop", "run"):
        assert store.locks.holder("shop") == "run"


def count(figures):
    return {"n": figures.get("n", 0) + 1}


def test_no_thread_or_store_loses_an_update_of_the_pace_or_waits_for_a_writer(store, home):
    with open_store(home.workspace) as other, store.transaction(), ThreadPoolExecutor(8) as pool:
        books = [store.pace, other.pace] * 200
        seen = list(pool.map(lambda book: book.update("[::1]", count)["n"], books))
    assert sorted(seen) == list(range(1, 401))
    assert store.pace.update("shop.example", count) == {"n": 1}


@on_sqlite
@pytest.mark.parametrize("damage", [b"\xff\x00", b'{"n": 1', b"[1]", b'{"n": NaN}', b'{"n": "x"}'])
def test_a_damaged_pace_file_starts_anew(store, home, damage):
    store.pace.update("shop.example", count)
    (home.path / "data/pace/shop.example.json").write_bytes(damage + b" " * 5000)
    assert [store.pace.update("shop.example", count)["n"] for _ in range(2)] == [1, 2]
