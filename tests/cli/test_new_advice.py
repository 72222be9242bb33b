from tests.support.shop import Shop


def test_new_says_what_its_schedule_and_its_alerts_still_need(home, site):
    Shop(site, home)
    options = (site.url("/p/1"), "--page", "--schedule", "daily", "--watch", "title")

    shown = home.cli("new", "lamp", *options).stdout

    assert "`bylgja scheduler`" in shown and f"--home {home.path} install-cron" in shown
    assert "Alerts have no destination" in shown
    home.env["BYLGJA_ALERT_URLS"] = site.url("/hook").replace("http", "json")
    assert "no destination" not in home.cli("new", "other", *options).stdout
