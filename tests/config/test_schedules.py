import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from bylgja.config.schedule.loader import load_timetable
from bylgja.config.schedule.yamlfile import read_yaml
from bylgja.config.schema import shipped_schema
from bylgja.schedule.checks import schedule_problems
from tests.support.home import ROOT

AROUND = """\
schedules:
  first: {source: shop, cron: "0 1 * * *"}
%s
  last:
    source: shop
    cron: "0 2 * * *"
"""


def load(box, text):
    box.write(text)
    return load_timetable(box.workspace)


@pytest.mark.parametrize(
    ("keys", "cron"),
    [
        ("frequency: daily, at: 9:30", "30 9 * * *"),
        ("frequency: Daily, at: 9:30 PM", "30 21 * * *"),
        ("frequency: daily, at: 12am", "0 0 * * *"),
        ("frequency: hourly, at: 15", "15 * * * *"),
        ("frequency: weekly, day: Monday, at: '09:00'", "0 9 * * 1"),
        ("frequency: monthly, day: 15", "0 0 15 * *"),
        ("cron: '@daily'", "0 0 * * *"),
    ],
)
def test_each_way_to_say_when_is_read(box, keys, cron):
    assert load(box, AROUND % f"  s: {{source: shop, {keys}}}").find("s").timing.text == cron


@pytest.mark.parametrize("word", ["off", "No", "false", "'false'"])
def test_off_means_off(box, word):
    text = AROUND % f"  s: {{source: shop, every: 5s, enabled: {word}}}"
    assert not load(box, text).find("s").enabled


@pytest.mark.parametrize(
    ("entry", "line", "fix"),
    [
        ("  s:\n    source: shop\n    cron: */5 * * * *", 5, 'Write cron: "*/5 * * * *"'),
        ("  s: {source: shop, cron: */5 * * * *}", 3, 'Write cron: "*/5 * * * *"'),
        ("  s: {source: shop, cron: @daily}", 3, 'Write cron: "@daily"'),
        ('  s:\n    cron: "0 3 * * *\n    source: shop', 4, "quotes"),
        ("  s: {source: shop, every: 5s", 3, "brackets"),
        ("   s: {source: shop, every: 5s}", 3, "Line it up"),
        ("  s:\n    source: shop\n    every: 5s\n   enabled: no", 6, "indentation"),
        ("\ts: {source: shop, every: 5s}", 3, "Use spaces"),
        ("  s: *nowhere", 3, "undefined alias"),
        ("  s:\n    source: shop\n    every: 5s\n    every: 6s", 6, "on line 5. Remove"),
        ("  s: {source: shop, every: 5s}\n  s: {source: a, every: 6s}", 4, "on line 3"),
        ("  s:\n    source: shop\n    every: 1h\n    timezone: Europe", 6, "not a time zone"),
        ("  s: {source: shop, every: 1h, timezone: berlin}", 3, "'Europe/Berlin'"),
        ("  s: {source: shop, every: 1h, timezone: ../../etc/passwd}", 3, "not a time zone"),
        ("  s: {source: shop, evry: 1h}", 3, "'every'"),
        ("  s: {source: shpo, every: 1h}", 3, "'shop'"),
        ("  s: {source: shop, every: 0.1s}", 3, "1s or more"),
        ("  s: {source: shop, every: 1h, cron: '@daily'}", 3, "Keep one"),
        ("  s: {source: shop, cron: '@daily', at: '09:00'}", 3, "frequency"),
        ("  s: {source: shop, frequency: daily, at: '25:00'}", 3, "09:30"),
        ("  s: {source: shop, every: 1h, max_items: 0}", 3, "at least 1"),
        ("  s: {source: shop}", 3, "when to run"),
        ("  s: {source: , every: 1h}", 3, "what to crawl"),
        ("  s: {source: shop, tags: [x], every: 1h}", 3, "already says what to crawl"),
        ("  s: 0 3 * * *", 3, "keys and values"),
    ],
)
def test_a_typo_names_its_line_and_fix_and_spares_the_others(box, entry, line, fix):
    timetable = load(box, AROUND % entry)
    assert list(timetable.schedules) == ["first", "last"]
    [problem] = timetable.broken["s"]
    assert problem.where.startswith(f"line {line}:")
    assert fix in problem.message


def test_a_typo_under_a_vertical_spares_its_sibling(box):
    timetable = load(
        box, "verticals:\n  dmc:\n    full_crawl: */5 * * * *\n    incremental: 0 3 * * *"
    )
    assert list(timetable.broken) == ["dmc-full_crawl"]
    assert timetable.find("dmc-incremental").incremental


def test_a_bad_default_zone_stops_only_the_schedules_that_lean_on_it(box):
    own = "  own: {source: shop, every: 1h, timezone: UTC}"
    timetable = load(box, "defaults: {timezone: Mars/Base}\n" + AROUND % own)
    assert list(timetable.schedules) == ["own"]


def test_defaults_and_merged_anchors_apply_below_a_schedules_own_keys(box):
    timetable = load(
        box,
        "defaults: {timezone: Asia/Tokyo, retries: 2}\nschedules:\n"
        "  one: &base {source: shop, every: 1h, jitter: 2m}\n  two: {<<: *base, retries: 0}\n",
    )
    one, two = timetable.schedules.values()
    assert (one.retries, two.retries, two.jitter_seconds, two.timezone) == (2, 0, 120, "Asia/Tokyo")


def test_the_file_uses_the_hosts_zone_and_a_block_uses_utc_and_is_off(box):
    box.home.env["TZ"] = "Europe/Berlin"
    box.home.config("own", {"schedule": {"cron": "0 6 * * *"}})
    box.home.config("ranked", {"schedule": {"priority": "high"}})
    found = load(box, AROUND % "").schedules
    assert (found["first"].timezone, found["first"].enabled) == ("Europe/Berlin", True)
    assert (found["own"].timezone, found["own"].enabled) == ("UTC", False)
    assert "ranked" not in found
    [warning] = schedule_problems(box.workspace)
    assert warning.is_warning
    assert "schedule enable own" in warning.message


def test_a_named_config_is_checked_alone(box):
    box.write("nonsense: 1")
    file = box.home.config("own", {"schedule": {"cron": "0 25 * * *"}})
    assert [each.where for each in schedule_problems(box.workspace, [file])] == ["schedule.cron"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(box, encoding):
    clean = load(box, AROUND % "")
    box.workspace.schedule_file.write_bytes((AROUND % "").replace("\n", "\r\n").encode(encoding))
    assert load_timetable(box.workspace) == clean


def test_text_copied_from_a_web_page_reads_the_same(box):
    clean = load(box, AROUND % "")
    assert load(box, (AROUND % "  # a bell: \x07").replace(" ", "\xa0")) == clean


def test_a_ping_url_is_never_shown(box):
    box.write(AROUND % "  s: {source: shop, every: 1h, ping_url: hc.example/SECRET}")
    [problem] = schedule_problems(box.workspace)
    assert "SECRET" not in str(problem)


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [*a]",
        "a: " + "[" * 1000,
        "#" * 300_000,
        "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12)),
    ],
    ids=["cycle", "nesting", "size", "aliases"],
)
def test_a_file_past_the_limits_is_refused(text):
    assert read_yaml(text).flaws


@settings(max_examples=200)
@given(
    st.integers(0, 100), st.integers(0, 3), st.text("\n\t :-*&!|>'\"%@`{}[],#?a1\x07", max_size=3)
)
def test_any_slip_of_the_hand_gives_data_or_a_flaw_on_a_real_line(at, cut, typed):
    clean = AROUND % ""
    text = clean[:at] + typed + clean[at + cut :]
    document = read_yaml(text)
    assert document.data or document.flaws
    assert all(1 <= flaw.line <= text.count("\n") + 1 for flaw in document.flaws)


def test_the_shipped_file_fits_the_schema_that_editors_use():
    Draft202012Validator.check_schema(shipped_schema("schedule"))
    shipped = json.loads(json.dumps(YAML(typ="safe").load(ROOT / "schedule.yaml")))
    Draft202012Validator(shipped_schema("schedule")).validate(shipped)
