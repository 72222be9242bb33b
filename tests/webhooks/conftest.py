import base64
import json

import pytest
from standardwebhooks import Webhook

from tests.support.shop import Shop
from tests.support.site import Reply


class Receiver:
    """A server that checks each signature with the library, as a user's would."""

    secret = "whsec_" + base64.b64encode(b"0123456789abcdef0123456789abcdef").decode()

    def __init__(self, site):
        self.site = site
        self.url = site.url("/hook/T0KEN-IN-URL")
        self.answer = lambda visit: Reply(status=204)
        self.events = []  # those that it accepted
        site.fallback = self._receive

    def _receive(self, visit):
        batch = Webhook(self.secret).verify(visit.body, dict(visit.headers))
        reply = self.answer(visit)
        if reply.status < 300:
            self.events += batch["changes"]
        return reply

    def reply_with(self, status, **headers):
        self.answer = lambda visit: Reply(status=status, headers=headers)

    def ids(self):
        return [event["id"] for event in self.events]

    def attempts(self):
        """The `webhook-id` and the body of each request."""
        return [(each.headers["webhook-id"], json.loads(each.body)) for each in self.site.visits]


@pytest.fixture
def make_receiver(make_site):
    return lambda: Receiver(make_site())


@pytest.fixture
def crm(home, make_receiver):
    receiver = make_receiver()
    home.env.update(CRM_URL=receiver.url, CRM_SECRET=receiver.secret)
    return receiver


@pytest.fixture
def shop(site, home, crm):
    shop = Shop(site, home, count=4)
    shop.configure(deliver=[{"webhook": "${CRM_URL}", "secret": "${CRM_SECRET}"}])
    return shop
