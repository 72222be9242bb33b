"""Schedules with real processes, real crawls and the real daemon."""

import signal
import time

from bylgja.runner.processes import trigger_detached
from bylgja.store.store import open_store
from tests.support.home import wait_until
from tests.support.private_machine import private_machine
from tests.support.site import Reply

ON_THE_MACHINE = r"""
bylgja=("$PYTHON" -m bylgja --home "$WORKSPACE")
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
chown -R owner: "$WORKSPACE"

[[ $(as owner "${bylgja[@]}" install-cron 2>&1) == *"sudo $(dirname "$PYTHON")/"* ]]
# Installed two minutes ago, so that an occurrence is due at the first wake.
faketime -f -2m "${bylgja[@]}" install-cron --user scraper
logrotate -d /etc/logrotate.d/bylgja

# The daemon alone starts just before a minute at which the watchdog has no turn.
faketime -f "@2027-01-04 10:01:58" cron -f &
for _ in $(seq 600); do
    grep -qs status=success /var/log/scrapers/shop.log && break
    sleep 0.1
done
: > /etc/cron.d/bylgja
echo "log: $(stat -c %U /var/log/scrapers /var/log/scrapers/shop.log | xargs)"

for user in root scraper owner; do
    as $user "${bylgja[@]}" crawl --source shop --wait > /dev/null
    echo "$user finds: $(as $user "${bylgja[@]}" search lamp --json | grep -c '"Lamp"')"
done
echo "logged: $(grep -c status=success /var/log/scrapers/shop.log)"
"""


def shop(home, site, schedule, page="<h1>Lamp</h1>"):
    site["/"] = page
    config = {"sources": [{"url": site.url("/")}], "fields": {"title": {"selector": "h1"}}}
    home.config("shop", config)
    (home.path / "schedule.yaml").write_text(f"schedules:\n  s: {{source: shop, {schedule}}}\n")


def runs(home, status=None):
    with open_store(home.workspace, create=False) as store:
        return store.runs.recent(status=status)[::-1]


def test_the_real_daemon_crawls_as_an_ordinary_user_and_locks_nobody_out(site):
    with private_machine("it's 100% mine", "logrotate") as machine:
        home = machine.home
        shop(home, site, "cron: '* * * * *'")
        result = machine.run(ON_THE_MACHINE)
        assert "error" not in result.stderr.lower()
        assert result.stdout.splitlines()[-5:] == [
            "log: scraper scraper",
            *(f"{user} finds: 1" for user in ("root", "scraper", "owner")),
            "logged: 4",
        ]
        assert [run.schedule for run in runs(home, "success")] == ["s", None, None, None]


def test_wakes_that_race_start_one_run(home, site):
    shop(home, site, f"cron: '{time.gmtime().tm_min} * * * *', timezone: UTC")
    wakes = [home.start("schedule", "run", *name, "--if-due") for name in (["s"], ["s"], [])]
    assert [wake.communicate() for wake in wakes] == [("", "")] * 3
    wait_until(lambda: runs(home, "success"))
    assert len(runs(home)) == site.paths().count("/") == 1


def test_the_watchdog_starts_a_schedule_that_has_no_line_and_does_not_wait(home, site):
    has_left = []
    shop(home, site, "every: 1d", lambda _: wait_until(lambda: has_left) and "<h1>Lamp</h1>")
    has_left.append(home.run("schedule", "run", "--if-due"))
    assert wait_until(lambda: runs(home, "success"))[0].schedule == "s"


def test_a_trigger_runs_a_disabled_schedule_in_the_background(home, site):
    shop(home, site, "every: 1d, enabled: off")
    assert trigger_detached(home.workspace, "s").wait() == 0
    assert [run.status for run in runs(home)] == ["success"]


def test_the_scheduler_sees_an_edit_and_ends_its_run_on_sigterm(home, site):
    scheduler = home.start("scheduler")
    assert "enabled_schedules=0" in scheduler.stderr.readline()
    shop(home, site, "every: 1s")
    wait_until(lambda: runs(home, "success"))
    site["/"] = Reply("<h1>Lamp</h1>", delay=60)
    asked = site.paths().count("/")
    wait_until(lambda: site.paths().count("/") > asked)
    scheduler.send_signal(signal.SIGTERM)
    stdout, stderr = scheduler.communicate(timeout=60)
    assert (scheduler.returncode, stdout, "Traceback" in stderr) == (0, "", False)
    assert runs(home)[-1].stopped_by == "signal"
    with open_store(home.workspace) as store:
        assert store.locks.held() == []


def test_a_schedule_whose_only_config_is_invalid_exits_as_a_crawl_does(home):
    home.config("shop", {"sorces": [], "schedule": {"cron": "0 6 * * *"}})
    assert "Did you mean 'sources'" in home.cli("schedule", "run", "shop", code=2).stderr
