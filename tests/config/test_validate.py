from tests.config.samples import SHOP


def test_keys_selectors_and_schedules_are_reported_together(home):
    home.config("good", SHOP)
    fields = {
        "a": {"selector": "h1", "requird": True},
        "b": {"selector": "p[", "pattern": "("},
        "c": {"expression": "a +"},
    }
    home.config("bad", {**SHOP, "fields": fields, "schedule": {"cron": "61 * * * *"}})
    (home.path / "schedule.yaml").write_text("verticals:\n  dining:\n    full_crawl: 0 4 * * 1\n")

    bad, good, schedule = home.json("validate", code=2)

    assert [error["where"] for error in bad["errors"]][:4] == [
        "fields.a.requird",
        "fields.b.selector",
        "fields.b.pattern",
        "fields.c.expression",
    ]
    assert "61" in bad["errors"][4]["message"]
    assert (bad["valid"], good["valid"], schedule["valid"]) == (False, True, True)
    assert "dining" in schedule["warnings"][0]["message"]


def test_warnings_are_shown_and_leave_the_exit_code_alone(home):
    home.config("rows", {**SHOP, "vertical": "dmc", "listing": {"item_selector": "tr"}})
    home.config("shop", {**SHOP, "vertical": "DMC"})
    (home.path / "configs/other.json.txt").touch()
    report = home.run("validate").stdout
    assert "warning  configs/rows.json: key: the items have no link" in report
    assert "warning  configs/other.json.txt: is not loaded" in report
    assert "'DMC' is a different vertical from 'dmc'" in report
    assert report.endswith("3 files: 0 errors, 3 warnings.\n")


def test_only_the_named_files_are_checked(home, tmp_path):
    home.config("shop", SHOP)
    home.config("broken", {})
    verdicts = home.json("validate", "shop", tmp_path / "gone.json", code=2)
    assert [verdict["valid"] for verdict in verdicts] == [True, False]
    assert "cannot be read" in verdicts[1]["errors"][0]["message"]


def test_a_broken_env_file_is_a_verdict_too(home):
    (home.path / ".env").write_text("A=1\noops\n")
    [verdict] = home.json("validate", code=2)
    assert verdict["errors"][0]["where"] == "line 2"


def test_an_empty_workspace_does_not_pass(home):
    assert "bylgja init" in home.cli("validate", code=2).stderr
