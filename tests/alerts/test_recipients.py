"""Who gets which alert, with `notify` on configs and on watch rules."""

import json

import pytest
from apprise.plugins.discord import NotifyDiscord

from bylgja.alerts.commands import send_test
from bylgja.alerts.raising import after_runs
from bylgja.authoring.validate import validate
from bylgja.config.recipients import read_notify_lists
from bylgja.cron.plan import CronOptions, plan_cron
from bylgja.cron.warnings import cron_warnings
from bylgja.model.alerts import Message
from bylgja.notify.destinations import Destination, Sender
from tests.health.support import CONFIG, Hook, bad, good
from tests.support.shop import Shop, product

pytestmark = pytest.mark.usefixtures("send_here")

PRICES = {"on": "changed", "field": "price"}


@pytest.fixture
def person(home, make_site):
    def person(variable):
        hook = Hook(make_site())
        home.env[variable] = hook.url
        return hook

    return person


@pytest.fixture
def shop(station, site, home):
    shop = Shop(site, home, count=3, per_page=50)

    def edit(**keys):
        shop.configure(**keys)
        station.date(home.path / "configs" / "shop.json")

    def run():
        after_runs(home.workspace, [shop.crawl()])

    def drop_price(**keys):
        edit(**keys)
        run()
        shop.items[1]["price"] = 9
        run()

    shop.edit, shop.run, shop.drop_price = edit, run, drop_price
    return shop


def test_each_team_hears_of_its_own_sources_and_the_operator_of_all(
    each_store, station, hook, person
):
    anna, ben = person("ANNA"), person("BEN")
    station.config("a", notify=["${ANNA}", hook.url])
    station.config("b", notify="${BEN}")
    station.config("c")
    station.invoke(bad(source="a"), bad(source="b"), bad(source="c"))
    station.invoke(good(source="a"))
    assert hook.titles() == ["bylgja: 3 need attention: a, b, c", "bylgja: a has recovered"]
    assert anna.titles() == ["bylgja: a is failing (unreachable)", "bylgja: a has recovered"]
    assert ben.titles() == ["bylgja: b is failing (unreachable)"]
    assert all(alert.delivered_at for alert in station.alerts())


def test_each_person_gets_one_digest_of_their_own_rules(each_store, shop, hook, person, home):
    team, buyer, both = person("TEAM"), person("BUYER"), person("BOTH")
    rules = [PRICES | {"notify": ["${BUYER}", both.url]}, {"on": "added"}]
    shop.edit(watch=rules, notify=["${TEAM}", both.url])
    shop.run()
    shop.items[1]["price"], shop.items[4] = 9, product(4)
    shop.run()
    assert (buyer.titles(), team.titles(), both.titles(), hook.titles()) == (
        ["bylgja: shop: 1 changed"],
        ["bylgja: shop: 1 added"],
        ["bylgja: shop: 1 changed, 1 added"],
        [],
    )
    kept = (f for folder in ("data", "logs") for f in (home.path / folder).rglob("*"))
    assert not any(b"hook-token" in file.read_bytes() for file in kept if file.is_file())


@pytest.mark.parametrize(
    ("after", "receiver"),
    [
        ({"watch": [{"on": "added", "notify": "${NEW}"}, PRICES | {"notify": "${OLD}"}]}, "old"),
        ({"watch": [PRICES | {"by_percent": -90, "notify": "${OLD}"}]}, "old"),
        ({"notify": "${NEW}"}, "old"),
        ({"watch": [PRICES | {"notify": "${NEW}"}]}, "new"),
        ({"watch": [PRICES], "notify": "${NEW}"}, "new"),
        ({"watch": [PRICES]}, "operator"),
    ],
)
def test_an_alert_that_waits_survives_an_edit(shop, station, hook, person, after, receiver):
    people = {"old": person("OLD"), "new": person("NEW"), "operator": hook}
    people["old"].is_up = False
    shop.drop_price(watch=[PRICES | {"notify": "${OLD}"}])
    people["old"].is_up = True
    shop.edit(**after)
    shop.run()
    assert [name for name, each in people.items() for _ in each.taken] == [receiver]
    assert station.alerts()[0].delivered_at


def test_a_corrected_url_in_the_config_gets_what_waits(shop, person):
    team = person("TEAM")
    shop.drop_price(watch=[PRICES], notify=[team.url.replace("json", "jsno")])
    shop.edit(watch=[PRICES], notify=[team.url])
    shop.run()
    assert team.titles() == ["bylgja: shop: 1 changed"]


def test_an_unset_variable_is_named_and_stops_no_crawl(shop, station, home, person):
    shop.drop_price(watch=[PRICES], notify=["${LATER}"])
    assert "the variable LATER is not set" in station.alerts()[0].last_error
    [error] = [error for verdict in validate(home.workspace) for error in verdict.errors]
    assert error.where == "notify[0]" and "LATER is not set" in error.message
    assert "LATER is not set" in send_test(home.workspace)["LATER"]
    warnings = "\n".join(cron_warnings(plan_cron(home.workspace, CronOptions(user="root"))))
    assert "LATER is not set" in warnings and "Alerts about this machine have nowhere" in warnings
    later = person("LATER")
    shop.run()
    assert later.titles() == ["bylgja: shop: 1 changed"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-1],
        lambda text: text.replace('"', "'"),
        lambda text: text.replace('"fields"', '"feilds"'),
        lambda text: text.replace("{", '{"extends": "base/gone.json", ', 1),
    ],
)
def test_a_broken_config_still_reaches_its_people(station, home, person, damage):
    team, buyer = person("TEAM"), person("BUYER")
    config = CONFIG | {"watch": [PRICES | {"notify": ["${BUYER}"]}], "notify": ["${TEAM}"]}
    home.config("shop", config).write_text(damage(json.dumps(config)))
    station.watchdog()
    assert (team.titles(), buyer.titles()) == (["bylgja: shop is failing (config)"], [])


def test_a_config_that_is_not_json_has_the_list_of_its_base(home):
    file = home.config("shop", CONFIG)
    (file.parent / "base").mkdir()
    (file.parent / "base" / "team.json").write_text('{"notify": ["${TEAM}"]}')
    file.write_text('{"extends": "base/team.json",,}')
    assert read_notify_lists(file).names() == ("TEAM",)


@pytest.mark.parametrize(
    "keys",
    [
        {"notify": ["nosuch://hunter22"]},
        {"notify": {"url": "json://hunter22"}},
        {"notify": [["json://hunter22"]]},
        {"notify": [" "]},
        {"watch": {"on": "added", "notify": "json://hunter22"}},
        {"watch": ["json://hunter22"]},
        {"watch": [{"on": "added", "notify": "https://example.org/hunter22"}]},
    ],
)
def test_a_bad_list_is_refused_without_its_url(home, keys):
    home.config("shop", CONFIG | keys)
    errors = [str(error) for verdict in validate(home.workspace) for error in verdict.errors]
    assert errors and "hunter22" not in str(errors)


def test_a_test_message_goes_once_to_each_url(station, home, hook, person):
    team = person("TEAM")
    station.config("a", notify=["${TEAM}", hook.url])
    station.config("b", watch=[PRICES | {"notify": [team.url]}])
    assert send_test(home.workspace) == {"URL 1 (json://…)": None, "TEAM (json://…)": None}
    assert send_test(home.workspace, ["b"]) == {"watch[0].notify[0] of b (json://…)": None}
    assert (len(hook.taken), len(team.taken)) == (1, 2)


def test_site_text_is_no_markup_on_discord(site, monkeypatch):
    site.fallback = "ok"
    monkeypatch.setattr(NotifyDiscord, "notify_url", site.base)
    sender = Sender(Destination(1, f"discord://{'1' * 18}/{'t' * 64}"))
    body = "# **a** ||b|| x@everyone <@&12> [c](d) few_items http://a.example/_b"
    assert sender.send(Message("watch", (), "t", body)) is None
    assert json.loads(site.visits[0].body)["content"].splitlines()[1] == (
        "\\# \\*\\*a\\*\\* \\|\\|b\\|\\| x@\u200beveryone <@\u200b&12> [c]\u200b(d) few_items "
        "http://a.example/_b"
    )
