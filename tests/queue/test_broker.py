"""A broker that is missing, wrong or down."""

import socket
import subprocess
import sys
from urllib.parse import quote

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.workspace import Workspace
from bylgja.queue import broker
from tests.support.home import ROOT
from tests.support.ports import free_port
from tests.support.redis_server import redis_server, redis_url
from tests.support.servers import PASSWORD

each_command = pytest.mark.parametrize("command", ["worker", "crawl --source a --queue"])


@pytest.fixture(autouse=True)
def _a_source(desk):
    desk.add("a")


@each_command
def test_without_a_broker_the_setting_is_named(desk, command):
    assert "BYLGJA_BROKER is not set" in desk.cli(*command.split(), code=2).stderr


@each_command
def test_without_the_extra_its_install_command_is_named(desk, command, monkeypatch):
    desk.home.env["BYLGJA_BROKER"] = redis_url(free_port())
    monkeypatch.setitem(sys.modules, "celery", None)
    assert "[queue]'" in desk.cli(*command.split(), code=1).stderr


@each_command
def test_with_redis_down_the_cause_is_named_and_nothing_is_queued(desk, command):
    desk.home.env["BYLGJA_BROKER"] = redis_url(free_port())
    said = desk.cli(*command.split(), code=1).output
    assert "Connection refused" in said and PASSWORD not in said
    assert desk.entries() == []


def test_a_server_that_never_answers_is_given_up(desk, monkeypatch):
    monkeypatch.setattr(broker, "_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        desk.home.env["BYLGJA_BROKER"] = redis_url(silent.getsockname()[1])
        assert "Timeout" in desk.cli("worker", code=1).stderr


def test_a_wrong_password_is_named_but_not_shown(desk, redis):
    desk.home.env["BYLGJA_BROKER"] = redis.replace(PASSWORD, "hunter2")
    said = desk.cli("health", "--system", code=1).output
    assert "invalid username-password" in said and "hunter2" not in said


@pytest.mark.parametrize(
    "url",
    [
        "amqp://me:hunter2@127.0.0.1:1/",
        "127.0.0.1:1",
        "redis://:hunter2/x@127.0.0.1:1/0",
        "redis://:hunter2#x@127.0.0.1:1/0",
        "redis://:hunter2@127.0.0.1:1/queue",
        "redis://127.0.0.1:1/0?password=hunter2",
        "redis://:hunter2@127.0.0.1:1/0?ssl_ca_certs=ca.pem",
        "rediss://127.0.0.1:1/0?password=hunter2",
        "rediss://:hunter2@127.0.0.1:1/0?ssl_cert_reqs=perhaps",
    ],
)
def test_a_url_that_cannot_be_read_is_refused_unquoted(desk, url):
    desk.home.env["BYLGJA_BROKER"] = url
    said = desk.cli("worker", code=2).output
    assert "redis://:PASSWORD@HOST:PORT/0" in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("name", "options", "code", "words"),
    [
        ("127.0.0.1", "?ssl_ca_certs=ca.pem", 0, "queued"),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_NONE", 0, "queued"),
        ("127.0.0.1", "", 1, "add ?ssl_ca_certs=FILE"),
        ("other.example", "?ssl_ca_certs=ca.pem", 1, "mismatch"),
        ("127.0.0.1", "?ssl_ca_certs=lost.pem", 2, "lost.pem, which is no readable file"),
    ],
)
def test_the_certificate_of_a_rediss_server_is_checked(desk, name, options, code, words):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(desk.home.path / "ca.pem")
    with redis_server(free_port(), authority.issue_cert(name)) as url:
        desk.home.env["BYLGJA_BROKER"] = url + options
        said = desk.cli("crawl", "--source", "a", "--queue", code=code).output
        assert words in said and PASSWORD not in said
        if code == 1:  # Celery makes connections of its own
            connection = broker.Broker.of(desk.home.workspace).app.connection_for_read()
            with connection, pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
                connection.channel()


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_escaped_password_is_read_and_never_shown(password):
    url = f"redis://:{quote(password, safe='')}@127.0.0.1"
    found = broker.Broker.of(Workspace(ROOT, {"BYLGJA_BROKER": url}))
    assert (found.password, found.shown) == (password, "redis://127.0.0.1:6379/0")


def test_no_command_imports_celery_until_it_queues():
    modules = ["cli.crawl", "cli.schedule", "cli.servers", "cli.health", "runner.schedules"]
    imports = ", ".join(f"bylgja.{name}" for name in (*modules, "health.system"))
    code = f"import sys, {imports}; print({{'celery', 'kombu', 'redis'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"set()\n"
