import json
import os
from contextlib import contextmanager

import pytest

from bylgja.crawl.job import Job
from bylgja.crawl.run import run_source
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Stopper
from bylgja.model.runs import Run, RunRequest
from bylgja.store.database import Database
from bylgja.store.store import open_store


class Killed(BaseException):
    """Stands for `kill -9`: nothing in the product catches it."""


class Fleet:
    """A shop with two runs and one changed price, and another source beside it."""

    def __init__(self, home, site):
        self.home, self.site = home, site
        site.etags = True
        site["/"] = "".join(f'<a href="/{n}">Item {n}</a>' for n in range(3))
        for number in range(3):
            self.set_price(number, 10 + number)
        self.config = {
            "sources": [{"url": site.url("/")}],
            "listing": {"link_selector": "a"},
            "fields": {"title": {"selector": "h1"}, "price": {"selector": "b", "type": "number"}},
        }

    def set_price(self, number, price):
        self.site[f"/{number}"] = f"<h1>Lamp {number}</h1><b>{price}</b>"

    def start(self, **more):
        self.home.config("other", self.config)
        self.home.config("shop", self.config | more)
        self.crawl("other")
        self.crawl("shop")
        self.set_price(0, 9)
        assert self.crawl("shop").records_changed or more

    def crawl(self, name, source=None):
        workspace, request = self.home.workspace, RunRequest(name)
        job = Job(source or checked_source(workspace, name), request, Run.begin(request, None))
        return run_source(workspace, job, Stopper(), lambda _: None)

    def sql(self, sql):
        with open_store(self.home.workspace) as store:
            return store._db.execute(sql)

    def written(self, name):
        return json.loads((self.home.path / f"configs/{name}.json").read_text())

    def files(self):
        files = (f for f in self.home.path.rglob("*") if f.is_file() and "locks" not in f.parts)
        return {
            str(f.relative_to(self.home.path)): f.read_bytes() for f in files if ".db" not in f.name
        }


@pytest.fixture
def fleet(each_store, home, site):
    return Fleet(home, site)


@pytest.fixture
def killed_at_each_step(monkeypatch):
    """Gives a function that runs a command until it ends, and yields after each killed try.

    A try dies just before its first write to a file or the database that no earlier try reached.
    """

    def tries(command):
        reached, seen = [], []

        def step(name):
            seen.append(name)
            if (mark := (name, seen.count(name))) not in reached:
                reached.append(mark)
                raise Killed

        def guarded(real):
            def call(*args, **options):
                target = str(args[-1])
                if not target.endswith(".tmp") and "locks" not in target and "/." not in target:
                    step((real.__name__, os.path.basename(target)))  # noqa: PTH119
                return real(*args, **options)

            return call

        real_transaction = Database.transaction

        @contextmanager
        def transaction(db):
            is_outer = not db._is_writing
            with real_transaction(db):
                yield
                if is_outer:
                    step("commit")

        while True:
            seen.clear()
            with monkeypatch.context() as patch:
                for name in ("link", "rename", "replace", "unlink"):
                    patch.setattr(os, name, guarded(getattr(os, name)))
                patch.setattr(Database, "transaction", transaction)
                try:
                    command()
                    assert len(reached) >= 4
                    return
                except Killed:
                    pass
            yield

    return tries
