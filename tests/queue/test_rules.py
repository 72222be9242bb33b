"""The rule for what follows an attempt, for local entries and workers' entries alike."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.model import clock
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import Batch, QueueEntry, RetryPolicy
from bylgja.queue.rules import after_attempt

NOW = clock.parse_time("2027-01-04T08:00Z")
ON_A_WORKER = QueueEntry(RunRequest("a"), Batch("b"), RetryPolicy(2, 60), "normal", None, NOW, NOW)
BY_HAND = replace(ON_A_WORKER, is_local=True)
TURN = replace(BY_HAND, batch=Batch("b", is_claimed=True))
RUNS = {
    "success": {"status": "success"},
    "partial": {"status": "partial"},
    "bad config": {"status": "failed", "cause": "config"},
    "failure": {"status": "failed", "cause": "unreachable"},
    "crash": {"status": "failed", "cause": "crash", "stopped_by": "crash"},
    "signal": {"status": "failed", "stopped_by": "signal"},
    "skip": {"status": "skipped"},
}
FOREVER = 50


def follow(entry, ending):
    run = Run("id", "a", "full", NOW, **RUNS[ending]) if ending in RUNS else None
    taken = replace(entry, lock="lock", worker="w", taken_at=NOW)
    return after_attempt(taken, run, NOW, has_died=ending == "death")


def count_attempts(entry, ending):
    count = 0
    while entry and count < FOREVER:
        entry, count = follow(entry, ending), count + 1
    return count


@pytest.mark.parametrize(
    ("ending", "on_a_worker", "turn", "by_hand"),
    [
        ("success", 1, 1, 1),
        ("partial", 1, 1, 1),
        ("bad config", 1, 1, 1),
        ("failure", 3, 3, 3),
        ("crash", 3, 4, 3),
        ("death", 4, 2, 1),
        ("signal", FOREVER, 2, 1),
        ("skip", FOREVER, 2, 1),
        ("not started", FOREVER, 2, 1),
    ],
)
def test_the_number_of_attempts_if_each_ends_the_same_way(ending, on_a_worker, turn, by_hand):
    counts = [count_attempts(entry, ending) for entry in (ON_A_WORKER, TURN, BY_HAND)]
    assert counts == [on_a_worker, turn, by_hand]


@given(
    st.sampled_from([ON_A_WORKER, TURN, BY_HAND]),
    st.lists(st.sampled_from(["failure", "crash", "signal", "skip", "death", "not started"])),
)
def test_only_a_retry_is_delayed_and_only_a_local_one_stays_owned(entry, endings):
    for ending in endings:
        if not (again := follow(entry, ending)):
            break
        is_retry = again.failures > entry.failures
        assert again.due_at == NOW + timedelta(seconds=60 if is_retry else 0)
        assert again.lock == ("lock" if is_retry and entry.is_local else None)
        assert (again.taken_at, again.worker) == (None, None)
        assert again.failures + again.losses <= entry.failures + entry.losses + 1
        entry = again
