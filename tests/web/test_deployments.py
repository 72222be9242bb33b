"""The real `web` process behind Apache, on PostgreSQL with a worker, and beside the real cron."""

import re
import signal
from contextlib import contextmanager

import lxml.html
import requests
import trustme

from tests.queue.conftest import redis, start_worker
from tests.support.home import wait_until
from tests.support.needs import need_program
from tests.support.ports import free_port, is_listening
from tests.support.private_machine import private_machine
from tests.support.servers import running, server_folder
from tests.support.shop import Shop
from tests.web.clients import BEARER, KEY, text_of

__all__ = ["redis", "start_worker"]

APACHE_MODULES = ("mpm_event", "authz_core", "ssl", "headers", "proxy", "proxy_http")
APACHE = """
ServerName 127.0.0.1
Listen 127.0.0.1:{port}
PidFile apache.pid
ErrorLog errors
DefaultRuntimeDir .
SSLEngine on
SSLCertificateFile own.pem
RequestHeader set X-Forwarded-Proto https
ProxyPass / {upstream}/
"""
BESIDE_CRON = r"""
bylgja=("$PYTHON" -m bylgja --home "$WORKSPACE")
api() { curl -sS --noproxy '*' -H "Authorization: Bearer $KEY" "$BASE/api/v1$1" "${@:2}"; }
chown -R owner: "$WORKSPACE"

# The schedule is made two minutes ago, so that an occurrence is due at the first wake.
faketime -f -2m "${bylgja[@]}" install-cron --user owner
faketime -f -2m setpriv --reuid owner --regid owner --clear-groups \
    "${bylgja[@]}" web --port "${BASE##*:}" &
api /schedules --retry 90 --retry-delay 1 --retry-connrefused -o /dev/null 2> /dev/null
api /schedules -H 'Content-Type: application/json' -o /dev/null \
    -d '{"name": "made", "source": "shop", "cron": "* * * * *"}'

# It has no line of its own, so the daemon starts just before a turn of the watchdog.
faketime -f "@2027-01-04 09:59:58" cron -f &
for _ in $(seq 400); do
    grep -qs status=success /var/log/scrapers/shop.log && break
    sleep 0.3
done
: > /etc/cron.d/bylgja
api /schedules/made
"""


class Visitor:
    """A signed-in user of a real server, who sends each form as the page has it."""

    def __init__(self, base, verify=True):
        self.base, self.session = base, requests.Session()
        self.session.verify, self.session.trust_env = verify, False

    def get(self, path, **options):
        return self.session.get(self.base + path, **options)

    def text(self, path):
        return text_of(lxml.html.fromstring(self.get(path).text))

    def submit(self, path, action, values=(), **options):
        page = lxml.html.fromstring(self.get(path).text)
        [form] = page.xpath("//form[@action=$action]", action=action)
        data = dict(form.form_values()) | dict(values)
        return self.session.post(self.base + action, data, **options)


def start_web(home):
    process = home.start("web", "--port", 0)
    return re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]


@contextmanager
def behind_apache(upstream):
    """Yield a visitor. The proxy sends the upstream's name as `Host`, as it does by default."""
    authority, port = trustme.CA(), free_port()
    with server_folder() as folder:
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        program = need_program("apache2")
        modules = "".join(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
            for name in APACHE_MODULES
        )
        (folder / "apache.conf").write_text(modules + APACHE.format(port=port, upstream=upstream))
        command = [program, "-X", "-d", folder, "-f", "apache.conf"]
        with running(folder, command, signal.SIGKILL, lambda: is_listening(port)):
            yield Visitor(f"https://127.0.0.1:{port}", str(folder / "ca.pem"))


def test_behind_an_https_proxy_cookies_redirects_and_the_origin_check_hold(home, shop):
    with behind_apache(start_web(home)) as visitor:
        assert visitor.get("/schedules").url == f"{visitor.base}/sign-in"
        signed_in = visitor.submit("/sign-in", "/sign-in", {"key": KEY})
        assert signed_in.url == f"{visitor.base}/schedules"
        attributes = set(signed_in.history[0].headers["Set-Cookie"].split("; "))
        assert attributes >= {"Secure", "HttpOnly", "SameSite=Lax"}

        def switch_off(site):
            headers = {"Sec-Fetch-Site": site, "Origin": "null"}
            action = "/schedules/prices/switch"
            reply = visitor.submit("/schedules", action, {"enabled": "false"}, headers=headers)
            shown = visitor.get("/api/v1/schedules/prices", headers=BEARER).json()
            return reply.status_code, shown["isEnabled"]

        assert switch_off("cross-site") == switch_off("same-site") == (403, True)
        assert switch_off("same-origin") == (200, False)

        copy = visitor.session.cookies.copy()
        visitor.submit("/", "/sign-out")
        visitor.session.cookies = copy
        assert visitor.get("/runs").url == f"{visitor.base}/sign-in"


def test_on_postgres_a_run_waits_for_a_worker_and_then_shows_its_result(
    on_postgres, redis, home, shop, start_worker
):
    visitor = Visitor(start_web(home))
    visitor.submit("/sign-in", "/sign-in", {"key": KEY})
    visitor.submit("/schedules", "/schedules/prices/run")
    wait_until(lambda: "waiting for a worker" in visitor.text("/schedules"), 90, 0.5)
    assert "waiting for a worker" in visitor.text("/")
    start_worker()
    wait_until(lambda: "success" in visitor.text("/schedules"), 90, 0.5)
    assert "waiting" not in visitor.text("/schedules")
    assert "3 matches" in visitor.text("/records?q=lamp&limit=1")
    assert "3 records" in visitor.text("/")


def test_the_real_cron_runs_a_schedule_that_was_made_over_http(site):
    with private_machine("home", "curl") as machine:
        Shop(site, machine.home, count=1)
        machine.home.workspace.env_file.write_text(f"BYLGJA_API_KEY={KEY}\n")
        result = machine.run(BESIDE_CRON, KEY=KEY, BASE=f"http://127.0.0.1:{free_port()}")
    assert '"lastStatus":"success"' in result.stdout, result.stdout + result.stderr
