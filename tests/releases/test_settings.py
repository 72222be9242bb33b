"""Each setting that 1.0.0 documented still has its effect.

The tests beside this file use the others: BYLGJA_API_KEY, BYLGJA_ALERT_URLS, BYLGJA_BROKER and
http_proxy.
"""

import json
import os
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import trustme

from tests.support.home import wait_until
from tests.support.ports import free_port


def add_source(home, site, **keys):
    site["/"] = "<h1>Lamp</h1>"
    config = {"sources": [{"url": site.url("/")}], "fields": {"title": {"selector": "h1"}}}
    home.config("shop", config | keys)


def test_the_workspace_and_the_settings_in_its_env_file(home, site, tmp_path):
    add_source(home, site)
    settings = "BYLGJA_DB=other.db\nBYLGJA_LOG_DIR=other-logs\nBYLGJA_USER_AGENT=lamps/2\n"
    (home.path / ".env").write_text(settings)

    command = [sys.executable, "-m", "bylgja", "crawl", "--source", "shop"]
    env = {**os.environ, "BYLGJA_HOME": str(home.path)}
    subprocess.run(command, cwd=tmp_path, env=env, check=True)

    assert (home.path / "other.db").exists()
    assert (home.path / "other-logs" / "shop.log").exists()
    assert {visit.headers["User-Agent"] for visit in site.visits} == {"lamps/2"}


@pytest.mark.parametrize(
    ("name", "value", "keys"),
    [
        ("BYLGJA_PARALLEL", "many", {}),
        ("BYLGJA_BROWSER", "no-such-browser", {"render_mode": "playwright"}),
    ],
)
def test_a_setting_is_read_so_a_wrong_value_is_refused(home, site, name, value, keys):
    add_source(home, site, **keys)
    home.env[name] = value
    result = home.cli("crawl", "--source", "shop", code=None)
    assert result.exit_code and name in result.output and value in result.output


def test_the_heartbeat_url(home, site):
    site["/alive"] = "ok"
    home.env["BYLGJA_HEARTBEAT_URL"] = site.url("/alive")
    home.cli("schedule", "run", "--if-due")
    wait_until(lambda: "/alive" in site.paths())


def test_the_practice_port(home):
    home.env["BYLGJA_PRACTICE_PORT"] = port = str(free_port())
    home.cli("init", home.path)
    home.crawl("shop", "-n", 1)
    assert f":{port}/" in json.dumps(home.records())


def test_the_certificate_bundle(home, make_site, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    add_source(home, make_site(tls=context))
    home.env["REQUESTS_CA_BUNDLE"] = str(tmp_path / "ca.pem")
    assert home.crawl("shop")["records_added"] == 1


def test_the_proxy_settings(home, site, make_site):
    add_source(home, site)
    proxy = make_site()
    proxy[site.url("/")] = "<h1>From the proxy</h1>"
    for variables, title in [({}, "From the proxy"), ({"no_proxy": "127.0.0.1"}, "Lamp")]:
        home.env = {"all_proxy": proxy.base, **variables}
        home.crawl("shop")
        assert [record["title"] for record in home.records()] == [title]


def test_the_postgresql_password(home, on_postgres):
    url = urlsplit(on_postgres)
    home.env["BYLGJA_DB"] = on_postgres.replace(f":{url.password}", "")
    (home.path / ".env").write_text(f"PGPASSWORD={url.password}\n")
    assert home.json("db", "check")["ok"]
