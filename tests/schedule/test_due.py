from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from bylgja.config.schedule.times import parse_cron
from bylgja.cron.cronfile import Setup, render_cron
from bylgja.model.clock import parse_time
from bylgja.model.schedules import Schedule
from bylgja.schedule.due import newest_between, occurrences
from bylgja.schedule.status import when_in_words
from tests.support.needs import corpus

MINUTE = timedelta(minutes=1)
ZONES = sorted(name for name in available_timezones() if "/" in name)
CHANGES = [  # the day before a clock change
    ("Europe/Berlin", "2027-03-27T12:00Z"),
    ("Europe/Berlin", "2027-10-30T12:00Z"),
    ("America/New_York", "2027-03-13T18:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T03:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T03:00Z"),
    ("Pacific/Chatham", "2027-09-25T03:00Z"),
    ("America/Nuuk", "2027-03-27T12:00Z"),
    ("America/Santiago", "2027-09-04T15:00Z"),
]


def field(lowest, highest):
    number = st.integers(lowest, highest)
    span = st.tuples(number, number).map(lambda pair: "{}-{}".format(*sorted(pair)))
    stepped = st.tuples(st.just("*") | span, st.integers(1, highest)).map("{0[0]}/{0[1]}".format)
    return st.just("*") | st.lists(number.map(str) | span | stepped, min_size=1, max_size=2).map(
        ",".join
    )


@st.composite
def crons(draw):
    hours = field(0, 23) | st.sampled_from(["0", "1", "2", "3", "23"])
    days = st.just("* * *") | st.tuples(field(1, 31), field(1, 12), field(0, 7)).map(" ".join)
    try:
        return parse_cron(" ".join(draw(st.tuples(field(0, 59), hours, days))))
    except ValueError:
        assume(False)


places = st.sampled_from(CHANGES) | st.tuples(st.sampled_from(ZONES), st.just("2027-06-30T12:00Z"))


def matches(cron, wall):
    days = (wall.day in cron.days, wall.isoweekday() % 7 in cron.weekdays)
    is_time = wall.minute in cron.minutes and wall.hour in cron.hours and wall.month in cron.months
    return is_time and (any(days) if cron.either_day else all(days))


def daemon_wakes(cron, zone, start, minutes):
    """A daemon's loop: wildcard jobs follow the clock, the others see each wall minute once."""
    seen = start.astimezone(zone).replace(tzinfo=None)
    for step in range(1, minutes + 1):
        moment = start + step * MINUTE
        wall = moment.astimezone(zone).replace(tzinfo=None)
        passed = [seen + n * MINUTE for n in range(1, (wall - seen) // MINUTE + 1)]
        seen = max(seen, wall)
        if any(matches(cron, each) for each in ([wall] if cron.is_wildcard else passed)):
            yield moment


def test_the_known_occurrences_hold():
    for case in corpus("cron.json")["cases"]:
        found = occurrences(
            parse_cron(case["expr"]), ZoneInfo(case["timezone"]), parse_time(case["after"])
        )
        assert list(islice(found, len(case["next"]))) == list(map(parse_time, case["next"])), case


def test_what_cron_rejects_or_misreads_is_refused_with_a_fix():
    for case in corpus("cron.json")["refuse"]:
        with pytest.raises(ValueError, match=r"Write|[Uu]se|Choose"):
            parse_cron(case["expr"])


@pytest.mark.parametrize(
    ("expression", "fix"),
    [("0 0 * * mon-sun", "1-7."), ("0 22-2 * * *", "22-23,0-2"), ("5/10 * * * *", "5-59/10")],
)
def test_a_refusal_spells_what_was_meant(expression, fix):
    with pytest.raises(ValueError, match=f"Write {fix}"):
        parse_cron(expression)


def test_a_day_that_never_comes_leaves_the_weekday_in_force():
    found = occurrences(parse_cron("0 0 30 2 1"), ZoneInfo("UTC"), parse_time("2027-01-01"))
    assert next(found) == parse_time("2027-02-01")


def test_the_newest_occurrence_is_found_after_years():
    until = datetime(2027, 1, 1, 9, 0, 30, tzinfo=UTC)
    newest = newest_between(
        parse_cron("* * * * *"), ZoneInfo("UTC"), parse_time("2001-01-01"), until
    )
    assert newest == until.replace(second=0)


@settings(max_examples=40)
@given(crons(), places)
def test_occurrences_are_those_of_a_daemon_in_that_zone(cron, place):
    zone, start = ZoneInfo(place[0]), parse_time(place[1])
    expected = list(daemon_wakes(cron, zone, start, 1200))
    *found, later = islice(occurrences(cron, zone, start), len(expected) + 1)
    assert found == expected
    assert later > start + 1200 * MINUTE


@settings(max_examples=80)
@given(crons(), places, st.sampled_from(ZONES) | st.none(), st.booleans())
@example(parse_cron("10 2 * * *"), CHANGES[0], "Asia/Kathmandu", False)
@example(parse_cron("0 0 1 * 0-6"), CHANGES[0], None, False)
def test_each_rendered_line_wakes_at_every_occurrence(cron, place, other, is_hosts_change):
    zones = [place[0], other or place[0]]
    own, host = reversed(zones) if is_hosts_change else zones
    schedule = Schedule("s", Path("f"), cron, own, sources=("shop",))
    text = render_cron(Setup(Path("/w"), ("bylgja",), "me", host), [schedule])
    [line] = [line for line in text.split("\n") if line.endswith("run s --if-due")]
    fields = parse_cron(" ".join(line.split()[:5]))
    start = parse_time(place[1])
    for moment in islice(occurrences(cron, ZoneInfo(own), start), 12):
        assert moment in daemon_wakes(fields, ZoneInfo(host), moment - 130 * MINUTE, 130)
    assert own in when_in_words(schedule)
