import json
from dataclasses import replace
from datetime import timedelta

from bylgja.data.stats import stats
from tests.store.making import DAY_ONE, on_sqlite, run


@on_sqlite
def test_the_advice_follows_each_edit_of_a_schedule_and_survives_a_damaged_note(store, home):
    for hour in range(5):
        began = run(at=DAY_ONE + timedelta(hours=hour), records_updated=1)
        store.runs.save(replace(began, finished_at=began.started_at + timedelta(minutes=9)))

    def suggested(every):
        home.config("shop", {"schedule": {"every": every, "enabled": True}})
        return stats(home.workspace)[0].suggested_interval

    assert [suggested(every) for every in ("5m", "5m", "1h", "1h")] == ["15m", "15m", None, None]
    note = home.workspace.data_dir / "source-plans.json"
    assert suggested("5m") == "15m"
    for damage in ("{", "[]", json.dumps([*json.loads(note.read_text())[:2], 5])):
        note.write_text(damage)
        assert suggested("5m") == "15m"


@on_sqlite
def test_stats_loads_no_reader_of_schedules_that_have_not_changed(store, home):
    home.config("shop", {"schedule": {"cron": "0 6 * * *", "enabled": True}})
    for _ in range(3):
        store.runs.save(run())
    stats(home.workspace)
    home.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = set(home.run("stats").stderr.split())
    assert "bylgja.data.stats_advice" in loaded
    assert not loaded & {"jsonschema", "croniter", "bylgja.config.source", "bylgja.model.query"}
