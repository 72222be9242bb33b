"""The mix of sources: each one's site, its config file, and whether that file reads the truth."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any, NamedTuple

from benchmarks.guard import generated
from benchmarks.guard.real import real_site
from benchmarks.guard.sites import Site
from benchmarks.year.designs import Layout, csv_rows, first_design
from benchmarks.year.machine import Machine
from benchmarks.year.website import Website, item_in

Row = dict[str, Any]  # a labelled real page


class Kind(NamedTuple):
    name: str
    layout: Layout
    group: str  # of schedules
    has_auto_repair: bool = True


# More sources than these repeat the list.
KINDS = (
    Kind("shop", "pages", "morning"),
    Kind("api", "api", "night"),
    Kind("jobs", "pages", "abroad", has_auto_repair=False),
    Kind("watched", "library", "library"),
    Kind("shop", "pages", "night"),
    Kind("csv", "csv", "night"),
    Kind("feed", "feed", "night"),
    Kind("shop", "pages", "abroad"),
    Kind("jobs", "pages", "morning"),
    Kind("boxes", "boxes", "abroad"),
    Kind("shop", "pages", "morning", has_auto_repair=False),
    Kind("api", "api", "abroad", has_auto_repair=False),
)
_MAKERS = {"api": generated.api, "boxes": generated.boxes, "csv": csv_rows}
_MAKERS |= dict.fromkeys(("jobs", "feed"), generated.jobs)


class Source:
    def __init__(self, number: int, seed: int, rows: Sequence[Row], machine: Machine) -> None:
        """Make the site and its config. A real page that the config misreads is passed over."""
        self.kind, self._machine = KINDS[number % len(KINDS)], machine
        self.name = f"{self.kind.name}{number + 1}"
        self.has_webhook = number % 2 == 0
        self.file = machine.home / "configs" / f"{self.name}.json"
        self.dice = Random(f"{seed} {self.name}")
        for item in self._designs(seed, rows):
            design = first_design(self.kind.layout, item, self.dice)
            self.site = Website(
                self.name, f"127.0.{number // 250 + 1}.{number % 250 + 1}", design, self.dice
            )
            self.write_config()
            if self.reads_the_truth():
                break
            self.site.server.close()
        else:
            raise RuntimeError(f"No config reads {self.name}.")

    def _designs(self, seed: int, rows: Sequence[Row]) -> Iterator[Site]:
        for attempt in range(20):
            # A job board's maker knows it by the word in its name.
            name = f"{seed}/{self.name}/{attempt}" + "/jobs" * (self.kind.name == "feed")
            if self.kind.name in _MAKERS or not rows:
                yield _MAKERS.get(self.kind.name, generated.shop)(name)
            elif site := real_site(name, self.dice.choice(rows), self.dice):
                yield site

    def write_config(self) -> None:
        """Write the config that reads the site's present design."""
        config = self.site.design.config(self.site.server.origin) | {
            "vertical": self.kind.group,
            "request": {"rate_limit": 0, "retries": 1},
            "health": {"auto_repair": self.kind.has_auto_repair},
        }
        if self.has_webhook:
            config["deliver"] = [{"webhook": "${RECEIVER}"}]
        elif self.site.design.item.fields["price"].truth is None:
            config["watch"] = [{"on": "changed", "field": "price", "by_percent": -25}]
        self.file.write_text(json.dumps(config, indent=2))

    def reads_the_truth(self) -> bool:
        """Try a copy of the config, with `preview`, on the site with its event on every page."""
        site, home = self.site, self._machine.home.with_name("trial")
        (home / "configs").mkdir(parents=True, exist_ok=True)
        shutil.copy(self.file, home / "configs")
        words = ["--home", str(home), "preview", "--source", self.name, "--json"]
        if self.kind.layout == "library":
            words += ["--url", site.server.origin + site.items[site.live[0]]["path"]]
        with self._event_everywhere():
            code, output = self._machine.bylgja(*words)
            if code:
                return False
            preview, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
            if site.listing_pages > 1 and not preview["listings"][0]["next"]:
                return False
            return all(self._is_true(record) for record in preview["records"])

    def _is_true(self, record: dict[str, Any]) -> bool:
        values = dict.fromkeys(self.site.design.item.fields)
        values |= {name: each["value"] for name, each in record["fields"].items()}
        number = self.item_of(record["url"], values.get("id"))
        return number in self.site.items and not self.site.untrue_fields(number, values)

    def item_of(self, url: str | None, key: str | None) -> int | None:
        if self.kind.layout == "csv":
            return int(key) if key and key.isdecimal() else None
        return item_in(url or "")

    @contextmanager
    def _event_everywhere(self) -> Iterator[None]:
        """The requests that are made meanwhile are not counted."""
        event, before = self.site.event, len(self.site.requests)
        shares = event and event.shares
        if event:
            event.shares = (1,)
        yield
        del self.site.requests[before:]
        if event:
            event.shares = shares
