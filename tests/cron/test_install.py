import os
import pwd
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bylgja.config.schedule.times import parse_cron
from bylgja.config.workspace import Workspace, read_env_file
from bylgja.cron.cronfile import Setup, render_cron, render_logrotate
from bylgja.cron.install import forget_log_dir, record_log_dir
from bylgja.cron.plan import CronOptions, installed_state, plan_cron
from bylgja.model.errors import UsageError
from bylgja.model.schedules import Schedule
from tests.support.home import ROOT
from tests.support.needs import need_root

VERTICALS = """\
verticals:
  dmc:
    full_crawl: "0 3 * * 0"      # Sundays at 3am
    incremental: "0 3 * * 1-6"
  dining:
    full_crawl: "0 4 * * 1"
"""


@pytest.fixture
def target(tmp_path):
    return tmp_path / "cronfile"


@pytest.fixture
def install(box, target, tmp_path, monkeypatch):
    """The trial run of the program is left to the test with the real daemon, which is slow."""
    monkeypatch.setattr("bylgja.cron.plan.program", lambda: ("/bin/true",))
    box.write(VERTICALS)
    places = ("--target", target, "--log-dir", tmp_path / "log")
    return lambda *more, code=0: box.cli("install-cron", *places, *more, code=code)


def test_verticals_install_with_their_own_fields_and_an_empty_one_is_warned_of(install, target):
    result = install()
    jobs = [line for line in target.read_text().split("\n") if line.endswith("--if-due")]
    fields = [" ".join(line.split()[:5]) for line in jobs]
    assert fields == ["0 3 * * 0", "0 3 * * 1-6", "0 4 * * 1", "*/5 * * * *"]
    assert jobs[0].split()[5] == pwd.getpwuid(os.geteuid()).pw_name
    assert "Sun 2027-01-10 03:00 UTC" in result.stdout
    assert "'dining' has no source" in result.stderr
    assert target.stat().st_mode & 0o777 == 0o644


def test_a_second_install_touches_neither_the_file_nor_the_marks(box, install, target):
    install()
    before = target.stat()
    box.at("2027-01-05T12:00Z")
    assert "up to date" in install().stdout
    assert (target.stat().st_ino, target.stat().st_mtime) == (before.st_ino, before.st_mtime)
    box.wake("dmc-incremental")
    assert box.starts() == ["12:00", "12:00"]


def test_a_replacement_within_the_second_gets_a_later_time(box, install, target):
    install()
    before = int(target.stat().st_mtime)
    box.write(VERTICALS.replace("0 4", "0 5"))
    install()
    assert int(target.stat().st_mtime) > before


def test_check_follows_the_schedules_and_remembers_the_options(box, install, target):
    install("--check", code=1)
    install()
    box.cli("install-cron", "--target", target, "--check")
    assert installed_state(box.workspace)[0] == "current"
    target.chmod(0o664)
    install("--check", code=1)
    install()
    box.cli("schedule", "disable", "dining-full_crawl")
    assert "--log-dir" in box.cli("install-cron", "--target", target, "--check", code=1).stderr
    assert installed_state(box.workspace)[0] == "out_of_date"


def test_check_does_not_depend_on_the_shells_python_path(install, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/srv/libraries")
    install()
    monkeypatch.delenv("PYTHONPATH")
    assert "up to date" in install("--check").stdout


def test_advice_repeats_the_options_even_when_the_file_is_gone(box, install, target, tmp_path):
    install()
    target.unlink()
    options = f"install-cron --log-dir {tmp_path / 'log'} --target {target}"
    assert options in box.cli("schedule", "list").stderr
    assert options in box.cli("health", "--system", code=1).stdout


def test_check_sees_a_new_time_that_wakes_at_the_same_minutes(box, install):
    box.write("schedules:\n  s: {source: shop, cron: 0 9 * * *, timezone: Asia/Tokyo}")
    install()
    box.write("schedules:\n  s: {source: shop, cron: 0 10 * * *, timezone: Asia/Tokyo}")
    install("--check", code=1)


def test_a_dry_run_prints_the_file_and_writes_nothing(install, target, tmp_path):
    install("--check", code=1)
    before = set(tmp_path.rglob("*"))
    printed = install("--dry-run").stdout
    assert set(tmp_path.rglob("*")) == before
    install()
    assert target.read_text() == printed


@pytest.mark.parametrize("flags", [(), ("--uninstall",)])
def test_a_file_of_someone_else_or_of_another_workspace_stays(install, target, flags):
    other = render_cron(Setup(Path("/srv/other"), ("bylgja",), "me", "UTC"), [])
    for text, reason in (("* * * * * root true\n", "not written by"), (other, "/srv/other")):
        target.write_text(text)
        assert reason in install(*flags, code=2).stderr
        assert target.read_text() == text


def test_a_bad_edit_never_replaces_a_working_file(box, install, target):
    config = box.home.config("own", {"schedule": {"cron": "0 6 * * *", "enabled": True}})
    install()
    working = target.read_text()
    assert "no user" in install("--user", "no-such-user", code=2).stderr
    box.write(VERTICALS.replace('"0 4 * * 1"', "*/5 * * * *"))
    assert "line 6" in install(code=2).stderr
    box.write(VERTICALS)
    config.write_text("{")
    assert "own.json" in install(code=2).stderr
    assert target.read_text() == working


def test_uninstalling_removes_the_file_and_ends_a_loop(box, install, target):
    box.write("schedules:\n  s: {source: shop, every: 5s}")
    install()
    box.script = [lambda: install("--uninstall")]
    box.wake()
    assert (len(box.started), target.exists()) == (1, False)
    assert installed_state(box.workspace)[0] is None


def test_without_root_it_prints_the_command_to_run(box, install, target, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1234)
    monkeypatch.setattr(os, "access", lambda path, _: path != target.parent)
    assert f"--home {box.home.path} install-cron" in install(code=1).stderr.partition("sudo ")[2]
    assert not target.exists()


def test_it_warns_of_what_cron_will_lack(box, install, monkeypatch):
    monkeypatch.setattr("bylgja.cron.host.is_daemon_running", lambda: False)
    box.home.config("keyed", {"request": {"headers": {"A": "${IN_SHELL}", "B": "${SAVED}"}}})
    box.workspace.env_file.write_text("SAVED=1\n")
    monkeypatch.setenv("IN_SHELL", "hunter2")
    said = install().stderr
    assert all(words in said for words in ("IN_SHELL", "nowhere to go", "No cron daemon"))
    assert "SAVED" not in said and "hunter2" not in said


def test_a_zone_that_only_the_shell_has_is_not_taken_for_the_daemons(install, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    text = install("--dry-run").stdout
    assert "\nTZ=Asia/Tokyo\n" in text and "\n0,15,30,45 * * * * " in text


def test_a_log_folder_that_others_use_is_not_given_away(install, tmp_path):
    need_root()
    (tmp_path / "log" / "apt").mkdir(parents=True)
    assert "nobody cannot write" in install("--user", "nobody").stderr
    assert (tmp_path / "log").stat().st_uid == 0


def test_an_awkward_path_reaches_the_program_as_one_word():
    home = Path("/srv/it's 100% $HOME; #1")
    line = render_cron(Setup(home, ("printf", "[%s]"), "me", "UTC"), []).split("\n")[-2]
    assert line.count("%") == line.count("\\%")
    command = line.partition(" me ")[2].replace("\\%", "%")
    assert f"[{home}]" in subprocess.check_output(["sh", "-c", command], text=True)


@pytest.mark.parametrize("home", ["/a\n* * * * * root id", "/a\\b", "/" + "a" * 990])
def test_a_path_that_cron_cannot_carry_is_refused(home):
    with pytest.raises(UsageError):
        render_cron(Setup(Path(home), ("bylgja",), "me", "UTC"), [])


def test_the_log_folder_is_recorded_unless_the_user_chose_one(home):
    file = home.workspace.env_file
    file.write_text("KEY=1")
    assert record_log_dir(home.workspace, Path("/first"))
    assert record_log_dir(home.workspace, Path("/a b"))
    assert read_env_file(file) == {"KEY": "1", "BYLGJA_LOG_DIR": "/a b"}
    forget_log_dir(home.workspace)
    assert file.read_text() == "KEY=1\n"
    file.write_text("BYLGJA_LOG_DIR=mine\n")
    assert not record_log_dir(home.workspace, Path("/first"))


def test_the_example_in_the_cron_folder_is_what_the_shipped_schedules_render_to(tmp_path):
    """After an edit of schedule.yaml, run this with UPDATE_EXAMPLES=1."""
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    shutil.copy(ROOT / "schedule.yaml", tmp_path)
    plan = plan_cron(Workspace(tmp_path, {}), CronOptions(user="scraper"))
    home = Path("/srv/bylgja")
    program = (f"{home}/.venv/bin/python", f"{home}/crawler.py")
    setup = replace(plan.setup, home=home, program=program)
    rendered = {
        "bylgja": render_cron(setup, plan.current.timetable.schedules.values()),
        "bylgja.logrotate": render_logrotate(home, plan.log_dir, "scraper", "scraper"),
    }
    for name, text in rendered.items():
        if os.environ.get("UPDATE_EXAMPLES"):
            (ROOT / "cron" / name).write_text(text)
        assert (ROOT / "cron" / name).read_text() == text


@pytest.mark.parametrize(
    "fields", ["0 0 1 * 0-6", "0 0 * * *", "0-59/2 0-23 * * *", "5,1 3 1-31 jan,Feb 7"]
)
def test_time_fields_are_written_as_they_were_given(fields):
    schedule = Schedule("Ansible", Path("f"), parse_cron(fields), sources=("shop",))
    text = render_cron(Setup(Path("/w"), ("bylgja",), "me", "UTC"), [schedule])
    assert f"\n{fields} me bylgja --home /w schedule run Ansible --if-due\n" in text
    assert "\n# Ansible: " in text


@pytest.mark.parametrize(
    ("value", "written"), [("", '""'), ("/a", "/a"), ("/a b", '"/a b"'), ("/it's", '"/it\'s"')]
)
def test_a_variable_is_quoted_where_cron_needs_it(value, written):
    setup = Setup(Path("/w"), ("bylgja",), "me", "UTC", {"MAILTO": value})
    assert f"\nMAILTO={written}\n" in render_cron(setup, [])


@pytest.mark.parametrize("value", ["/a\nB=1", '/a"b', "/" + "a" * 990])
def test_a_variable_that_cron_cannot_carry_is_refused(value):
    with pytest.raises(UsageError):
        render_cron(Setup(Path("/w"), ("bylgja",), "me", "UTC", {"BYLGJA_LOG_DIR": value}), [])


@pytest.mark.parametrize("line", ["MAILTO=", "not a job=1"])
def test_a_line_that_makes_cron_ignore_the_file_is_noticed_and_replaced(install, target, line):
    install()
    working = target.read_text()
    target.write_text(f"{working}{line}\n")
    install("--check", code=1)
    install()
    assert target.read_text() == working
