import base64
import html
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.model.secrets import Secrets

PASSWORD = "pä<ss>&\"w'?>/~~ord"
SECRETS = Secrets({"KEY": PASSWORD})


@given(st.binary(max_size=70), st.binary(max_size=5))
@pytest.mark.parametrize(
    "encode",
    [
        lambda data: base64.b64encode(data).decode(),
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda data: base64.encodebytes(data).decode(),
        lambda data: quote(base64.b64encode(data), safe=""),
        lambda data: base64.b64encode(data).decode().replace("+", "&#x2B;").replace("/", "\\/"),
    ],
)
def test_a_secret_is_masked_in_base64_at_any_alignment(encode, before, after):
    for encoding in ("utf-8", "latin-1"):
        text = encode(before + PASSWORD.encode(encoding) + after)
        masked = SECRETS.mask(text)
        assert "${KEY}" in masked and len(masked) <= len(text) - len(PASSWORD) + len("${KEY}")
        assert SECRETS.mask_data([text]) == [masked]


@pytest.mark.parametrize(
    "escaped",
    [
        html.escape(PASSWORD),
        html.escape(PASSWORD, quote=False),
        html.escape(html.escape(PASSWORD)),
        "p&auml;&lt;ss&gt;&amp;&quot;w&apos;&quest;&GT;&sol;~~ord",
        "p&#228;&lt;ss&gt;&amp;&#34;w&#039;?&gt;&#x2F;~~ord",
        "".join(f"&#{ord(each)};" for each in PASSWORD),
        "".join(f"&#X{ord(each):04X};" for each in PASSWORD),
        'p\\u00E4\\u003css\\u003e\\u0026\\"w\\u0027?\\u003e/~~ord',
    ],
)
def test_a_secret_is_masked_however_html_escapes_it(escaped):
    assert SECRETS.mask(f"a &amp; {escaped} b") == "a &amp; ${KEY} b"


def test_the_password_of_a_secret_url_is_masked_in_basic_auth():
    secrets = Secrets({"PROXY": "http://me:p%40ssword@proxy.example"})
    assert secrets.mask(f"Basic {base64.b64encode(b'me:p@ssword').decode()}") == "Basic ${PROXY}"


def test_a_stored_url_can_still_be_requested():
    url = f"http://a.example/?cursor={base64.urlsafe_b64encode(PASSWORD.encode()).decode()}"
    assert SECRETS.unmask(SECRETS.mask_url(url)) == url
