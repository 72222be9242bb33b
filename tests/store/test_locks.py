import fcntl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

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
    with subprocess.Popen([sys.executable, "-c", HOLD, home.path], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        holder = store.locks.holder("shop")
        child.kill()
    assert (holder, store.locks.holder("shop")) == ("the child", None)


def test_a_program_that_the_holder_starts_does_not_inherit_the_lock(store):
    with store.locks.acquire("shop", "run"):
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, close_fds=False)
    with child:
        assert not store.locks.is_held("shop")


def test_a_look_at_a_lock_does_not_turn_a_run_away(store, home):
    store.locks.acquire("shop", "earlier").release()
    looking = (home.path / "data/locks/shop.lock").open()
    fcntl.flock(looking, fcntl.LOCK_SH)
    threading.Timer(0.05, looking.close).start()
    with store.locks.acquire("shop", "run"):
        assert store.locks.holder("shop") == "run"


def count(figures):
    return {"n": figures.get("n", 0) + 1}


def test_no_thread_loses_an_update_of_the_pace(store):
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda _: store.pace.update("[::1]", count)["n"], range(400)))
    assert sorted(seen) == list(range(1, 401))
    assert store.pace.update("shop.example", count) == {"n": 1}


@pytest.mark.parametrize("damage", [b"\xff\x00", b'{"n": 1', b"[1]", b'{"n": NaN}', b'{"n": "x"}'])
def test_a_damaged_pace_file_starts_anew(store, home, damage):
    store.pace.update("shop.example", count)
    (home.path / "data/pace/shop.example.json").write_bytes(damage + b" " * 5000)
    assert [store.pace.update("shop.example", count)["n"] for _ in range(2)] == [1, 2]
