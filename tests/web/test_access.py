import re

import pytest

from tests.web.clients import BEARER, KEY, Dashboard, text_of


def routes(app, is_api):
    for rule in app.url_map.iter_rules():
        if rule.rule.startswith("/api") == is_api and rule.endpoint not in (
            "static",
            "access.sign_in",
        ):
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                yield method, re.sub(r"<\w+>", "prices", rule.rule)


def test_without_the_key_every_api_address_answers_401_before_anything_else(app):
    odd = [("GET", "/api"), ("GET", "/api/v2/x"), ("PUT", "/api/v1/runs?limit=x")]
    wrong = [None, "Bearer", "Bearer wrong", f"Bearer {KEY}x", f"Basic {KEY}", KEY, "Bearer é"]
    for method, path in (*routes(app, True), *odd):
        for value in wrong:
            headers = {"Authorization": value} if value else {}
            reply = app.test_client().open(path, method=method, headers=headers, data="{")
            assert (reply.status_code, reply.json["error"]["status"]) == (401, 401), (path, value)
            assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_a_session_does_not_open_the_api_nor_does_a_key_in_the_address(dashboard):
    assert dashboard.client.get(f"/api/v1/health?key={KEY}").status_code == 401


def test_every_page_and_form_sends_a_stranger_to_sign_in(app):
    for method, path in routes(app, False):
        reply = app.test_client().open(path, method=method)
        refusal = (403, None) if path == "/changes.atom" else (303, "/sign-in")
        assert (reply.status_code, reply.location) == refusal, path


def test_signing_in_leads_to_the_page_that_was_wanted(app):
    dashboard = Dashboard(app)
    dashboard.open("/records?q=lamp")
    assert "That is not the key" in text_of(dashboard.sign_in("wrong", status=403))
    assert dashboard.sign_in().xpath("//input[@name='q']/@value") == ["lamp"]


def test_signing_in_never_leads_to_another_host(app):
    dashboard = Dashboard(app)
    dashboard.client.get("/", environ_overrides={"PATH_INFO": "//elsewhere.example/"})
    assert text_of(dashboard.sign_in()).startswith("Health")


def test_every_form_is_refused_without_its_token(app, dashboard, home):
    before = home.workspace.schedule_file.read_text()
    forms = [path for method, path in routes(app, False) if method == "POST"]
    for path in (*forms, "/sign-in"):
        for token in ({}, {"form_token": ""}, {"form_token": "é"}):
            reply = dashboard.client.post(path, data={"enabled": "false", "key": KEY, **token})
            assert reply.status_code == 403, path
    assert home.workspace.schedule_file.read_text() == before


def test_signing_out_ends_the_session(dashboard):
    dashboard.submit("/", form="//header//form")
    assert dashboard.client.get("/").location == "/sign-in"


@pytest.mark.parametrize("line", ["BYLGJA_API_KEY=another-key", "BYLGJA_API_KEY="])
def test_a_changed_key_ends_sessions_and_the_old_key_at_once(dashboard, home, line):
    home.workspace.env_file.write_text(line)
    assert dashboard.client.get("/").location == "/sign-in"
    for headers in (BEARER, {"Authorization": "Bearer "}):
        assert dashboard.client.get("/api/v1/runs", headers=headers).status_code == 401
    dashboard.sign_in("", status=403)


def test_a_key_beyond_ascii_works_in_both_places(app, home):
    home.workspace.env_file.write_text("BYLGJA_API_KEY=lykill-þú-átt", encoding="utf-8")
    as_sent = {"Authorization": "bearer lykill-þú-átt".encode().decode("latin-1")}
    assert app.test_client().get("/api/v1/runs", headers=as_sent).status_code == 200
    assert text_of(Dashboard(app).sign_in("lykill-þú-átt")).startswith("Health")


def test_an_unreadable_env_file_lets_nobody_in(api, home):
    home.workspace.env_file.write_text(f'BYLGJA_API_KEY="{KEY}')
    assert ".env" in api.refusal("GET /runs", status=503)


def test_the_cookie_is_hidden_from_scripts_and_secure_over_https(app):
    plain, secure = (
        app.test_client().get("/sign-in", base_url=f"{scheme}://localhost").headers["Set-Cookie"]
        for scheme in ("http", "https")
    )
    assert "HttpOnly" in plain
    assert "SameSite=Lax" in plain
    assert ("Secure" in plain, "Secure" in secure) == (False, True)
