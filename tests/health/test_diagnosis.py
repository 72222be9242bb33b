from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bylgja.health.advice import advice_for
from bylgja.health.diagnosis import diagnose
from bylgja.health.history import Expectations, SourceHistory, SourceSchedule
from bylgja.model.health import HealthRules
from bylgja.model.runs import Example, RunError, Suspect
from tests.health.support import START, bad, good, moved

USUAL = [good()] * 5
HOUR = 3600
TRIAL = good(5, max_items=5, stopped_by="max_items")
NOTHING_NEW = good(0, mode="incremental", records_skipped=100)
SUSPECTS = (Suspect("price", "max", 1, (Example("http://shop.example/1", 5, 500),)),)
ONE_WRONG = good(99, status="partial", cause="wrong_values", records_held=1, suspects=SUSPECTS)


def history(*runs, gap=HOUR, plans=(), expected=None, **rules):
    """Of `runs`, oldest first."""
    dated = [
        replace(moved(run, START + timedelta(seconds=gap * n)), sequence=n + 1)
        for n, run in enumerate(runs)
    ]
    expected = expected or Expectations(HealthRules(**rules))
    return SourceHistory("shop", tuple(dated[::-1]), expected, tuple(plans))


def judged(*runs, **options):
    return diagnose(history(*runs, **options), START + timedelta(days=99))


def verdict(*runs, **options):
    finding = judged(*runs, **options)
    return finding.state, finding.cause


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (good(85), ("ok", None)),
        (good(300), ("ok", None)),
        (good(60), ("warning", "few_items")),
        (good(30), ("failing", "few_items")),
        (good(30, mode="incremental"), ("failing", "few_items")),
        (good(price=0.03), ("failing", "layout_changed")),
        (good(price=0.6), ("warning", "layout_changed")),
        (good(uniform_fields=("price",)), ("warning", "layout_changed")),
        (good(seconds=60), ("warning", "slow")),
        (good(seconds=60, requests=500), ("ok", None)),
        (bad("blocked"), ("failing", "blocked")),
        (bad(items=99, status="partial"), ("warning", "unreachable")),
        (bad(items=20, status="partial"), ("failing", "unreachable")),
        (
            bad("rate_limited", items=70, status="partial", error_count=30),
            ("failing", "rate_limited"),
        ),
        (bad("timeout", items=90, status="partial", stopped_by="timeout"), ("failing", "timeout")),
        (bad(None, stopped_by="signal"), ("warning", None)),
        (bad("incomplete_listing", items=90, status="partial"), ("failing", "incomplete_listing")),
        (ONE_WRONG, ("failing", "wrong_values")),
        (good(price=0.48), ("warning", "layout_changed")),
        (good(20, mode="incremental", records_skipped=80, price=0.2), ("ok", None)),
        (NOTHING_NEW, ("ok", None)),
        (good(2, mode="incremental", records_skipped=98, price=0), ("ok", None)),
        (good(mode="shallow", price=0), ("ok", None)),
        (TRIAL, ("ok", None)),
    ],
)
def test_the_last_run_is_judged_by_those_before_it(last, expected):
    assert verdict(*USUAL, last) == expected


def test_the_evidence_gives_the_share_before_and_now():
    held = bad(
        "layout_changed", status="partial", error_count=0, items=3, records_held=97, price=0.03
    )
    finding = judged(*USUAL, held)
    assert finding.detail.startswith("price was filled in 98% of records, now 3%.")
    assert "bylgja repair --source shop" in finding.next_step


@pytest.mark.parametrize("later", [TRIAL, good(mode="shallow"), good(mode="library")])
def test_a_lesser_run_clears_nothing(later):
    assert verdict(*USUAL, bad(), later) == ("failing", "unreachable")


@pytest.mark.parametrize(
    "later",
    [
        [good(5, max_items=5, schedule="s", stopped_by="max_items")],
        [good(99, records_held=1, suspects=SUSPECTS)],
        [bad(items=99, status="partial", errors=(RunError("http://shop.example/1", "http", ""),))],
        [bad(), good(5, max_items=5, schedule="s", stopped_by="max_items")],
    ],
)
def test_wrong_values_are_not_cleared_by_a_run_that_did_not_store_those_records(later):
    assert verdict(*USUAL, ONE_WRONG, *later) == ("failing", "wrong_values")
    assert verdict(*USUAL, ONE_WRONG, *later, good()) == ("ok", None)


def test_the_few_pages_of_an_incremental_run_do_not_fail_a_required_field():
    sold_out = good(15, mode="incremental", records_skipped=85, price=0.3)
    assert verdict(*USUAL, sold_out, required_fields=("price",)) == ("ok", None)


def test_only_a_whole_run_clears_what_a_try_found():
    assert verdict(good(), bad(max_items=5)) == ("failing", "unreachable")
    assert verdict(good(), bad(max_items=5), TRIAL) == ("failing", "unreachable")


def test_a_capped_schedule_recovers_by_its_own_runs():
    capped = {"max_items": 5, "schedule": "s"}
    assert verdict(good(), bad(**capped), good(5, stopped_by="max_items", **capped)) == ("ok", None)


def test_an_incremental_run_with_nothing_new_does_not_hide_a_lost_field():
    assert verdict(*USUAL, good(price=0.03), NOTHING_NEW) == ("failing", "layout_changed")


def test_a_field_that_turned_uniform_stays_a_warning_while_a_varied_run_is_in_sight():
    same = good(uniform_fields=("price",))
    assert verdict(*USUAL, *[same] * 10) == ("warning", "layout_changed")
    assert verdict(*USUAL, *[same] * 11) == verdict(*[same] * 5, good(), same) == ("ok", None)


def test_a_rare_mode_is_not_held_to_a_size_that_the_other_has_left_behind():
    smaller = good(0, mode="incremental", records_skipped=40)
    assert verdict(*USUAL, *[smaller] * 10, good(40)) == ("ok", None)
    assert verdict(*USUAL, *[smaller] * 10, good(10)) == ("failing", "few_items")


def test_a_run_that_ends_below_its_cap_is_compared_too():
    assert verdict(*USUAL, good(10, max_items=500)) == ("failing", "few_items")
    assert verdict(*[good(max_items=500)] * 3, good(10, max_items=500))[1] == "few_items"
    assert verdict(*USUAL, good(max_items=500)) == ("ok", None)


def test_library_runs_of_any_size_are_fine():
    assert verdict(*[good(mode="library")] * 5, good(3, mode="library"), min_items=50)[0] == "ok"


def test_one_library_schedule_cannot_vouch_for_another():
    plans = [SourceSchedule(name, "library", None, 24 * HOUR) for name in "ab"]
    runs = bad(mode="library", schedule="a"), good(mode="library", schedule="b")
    assert verdict(*runs, plans=plans)[0] == "failing"
    assert verdict(*runs, good(mode="library", schedule="a"), plans=plans)[0] == "ok"


def test_accepting_starts_the_baseline_again():
    accepted = good(30, price=0, accepted=True)
    assert verdict(*USUAL, accepted) == verdict(*USUAL, accepted, good(30, price=0)) == ("ok", None)
    assert verdict(*USUAL, accepted, good(5, price=0)) == ("failing", "few_items")


def test_the_configs_rules_hold_from_the_first_run():
    assert verdict(good(9), min_items=10) == ("failing", "few_items")
    assert verdict(TRIAL, min_items=10) == ("ok", None)
    assert verdict(good(price=0.79), required_fields=("price",)) == ("failing", "layout_changed")
    assert verdict(good(price=0.8), required_fields=("price",)) == ("ok", None)


def test_a_source_that_may_be_empty_is_never_too_small():
    assert verdict(*USUAL, good(0), min_items=0) == ("ok", None)


def test_an_optional_field_may_go():
    expected = Expectations(changeable_names=frozenset({"price"}))
    assert verdict(*USUAL, good(price=0), expected=expected) == ("ok", None)


def test_a_disabled_source_shows_its_fault_but_is_not_bad():
    assert verdict(bad(), expected=Expectations(is_enabled=False)) == ("warning", "unreachable")


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(80, 120), st.integers(0, 12), st.data()), max_size=25))
def test_ordinary_churn_is_never_bad(days):
    runs = [good()]
    for size, due, data in days:
        # Of the few pages that an incremental run reads, two may lack the field by chance.
        share = 1 - data.draw(st.integers(0, min(due, 2))) / max(due, 1)
        sample = good(due, mode="incremental", records_skipped=size - due, price=share)
        runs.append(data.draw(st.sampled_from([good(size), sample, TRIAL])))
    assert not judged(*runs, min_items=50, required_fields=("price",)).is_bad


def suggestion(runs, interval=HOUR, gap=HOUR):
    advice = advice_for(
        history(*runs, gap=gap, plans=[SourceSchedule("s", "full", None, interval)])
    )
    return advice and advice.interval


def test_data_that_seldom_changes_is_crawled_less_often():
    assert suggestion([good()] * 20) == "6h"
    assert suggestion([good()] * 20, interval=6 * HOUR) is None  # the advice was taken


def test_data_that_mostly_changes_between_runs_is_crawled_more_often():
    assert suggestion([good(records_changed=90)] * 12, 24 * HOUR, 24 * HOUR) == "6h"


def test_a_fitting_pace_or_too_few_runs_give_no_suggestion():
    assert suggestion([good(records_changed=3), good()] * 10) is None
    assert suggestion([good()] * 9) is None
    assert suggestion([good(seconds=5000)] * 2) is None
    assert suggestion([good()] * 20, gap=2) is None


def test_runs_that_outlast_their_interval_are_slow():
    runs = [good(seconds=5000)] * 3
    assert suggestion(runs) == "3h"
    assert verdict(*runs, plans=[SourceSchedule("s", "full", None, HOUR)]) == ("warning", "slow")
