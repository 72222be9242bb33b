"""The API and the dashboard as their users reach them, without a socket."""

import lxml.html
from jsonschema import Draft202012Validator

from bylgja.web.api.routes import api

KEY = "a-key-for-these-tests"
BEARER = {"Authorization": f"Bearer {KEY}"}
DESCRIPTION = api.description()


class ApiClient:
    """Holds every reply to the OpenAPI description."""

    def __init__(self, app):
        self.app = app

    def __call__(self, route, body=None, *, status=200, **options):
        method, path = route.split(" ", 1)
        path = path if path.startswith("/api") else f"/api/v1{path}"
        options |= {} if body is None else {"json": body}
        reply = self.app.test_client().open(path, method=method, headers=BEARER, **options)
        assert reply.status_code == status, reply.text
        if status == 204:
            return None
        schema = {"$ref": "#/components/schemas/Error"}
        if status < 400:
            schema = self._operation(method, reply.request.path)["responses"][str(status)]
            schema = schema["content"]["application/json"]["schema"]
        Draft202012Validator({**schema, "components": DESCRIPTION["components"]}).validate(
            reply.json
        )
        return reply.json

    def refusal(self, route, body=None, *, status=400, **options):
        return self(route, body, status=status, **options)["error"]["message"]

    def every(self, path):
        """The items of all pages."""
        page = self(f"GET {path}")
        return page["items"] + (self.every(page["next"]) if page["next"] else [])

    def _operation(self, method, path):
        rule, _ = self.app.url_map.bind("").match(path, method, return_rule=True)
        return DESCRIPTION["paths"][described_path(rule)][method.lower()]


def described_path(rule):
    return rule.rule.replace("<", "{").replace(">", "}")


class Dashboard:
    def __init__(self, app):
        self.client = app.test_client()

    def sign_in(self, key=KEY, status=200):
        return self.submit("/sign-in", {"key": key}, status=status)

    def open(self, path, status=200):
        return _page(self.client.get(path, follow_redirects=True), status)

    def submit(self, path, changes=(), *, form=None, status=200):
        """Send the page's form with its own values, but for `changes`. `form` is an XPath."""
        [found] = self.open(path).xpath(form or "(//main//form[@method='post'])[1]")
        values = dict(found.form_values()) | dict(changes)
        reply = self.client.post(found.action or path, data=values, follow_redirects=True)
        return _page(reply, status)

    def post(self, path, values, status=200):
        return _page(self.client.post(path, data=values, follow_redirects=True), status)


def text_of(page):
    return " ".join(page.find(".//main").text_content().split())


def _page(reply, status):
    assert reply.status_code == status, reply.text
    return lxml.html.fromstring(reply.text)
