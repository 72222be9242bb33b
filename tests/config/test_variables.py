import pytest

from tests.config.samples import draft_of, errors_of, source_of

RANDOM = "q8Zr41LmXw07"


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("${A}-${A}", "1-1"),
        ("${GONE:-x:y}", "x:y"),
        ("${EMPTY:-x}", "x"),
        ("a${GONE:-}", "a"),
        ("${GONE:-p={n}}", "p={n}"),
        ("$${A} $A $5", "${A} $A $5"),
        ("${TRICKY}", "${A}\\1"),
    ],
)
def test_variables_are_filled_in_once(tmp_path, text, filled):
    variables = {"A": "1", "EMPTY": "", "TRICKY": "${A}\\1"}
    source = source_of(tmp_path, variables, request={"headers": {"X-It": text}})
    assert source.request.headers["X-It"] == filled


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("${SHOP_KEI}", "SHOP_KEI is not set. Add SHOP_KEI=… to the workspace's .env. Did you"),
        ("${EMPTY}", "EMPTY is empty"),
        ("${SHOP_KEY:x}", "write ${NAME} or ${NAME:-default}"),
        ("${SHOP_KEY", "write ${NAME}"),
        ("${GONE:-${SHOP_KEY}}", "write ${NAME}"),
    ],
)
def test_an_unset_or_malformed_variable_is_named(tmp_path, text, advice):
    errors = errors_of(tmp_path, {"SHOP_KEY": "k", "EMPTY": ""}, request={"headers": {"X": text}})
    assert advice in errors["request.headers.X"]


def test_a_variable_can_set_a_number_or_a_switch(tmp_path):
    request = {"rate_limit": "${RATE:-0.5}", "robots": "${OBEY}", "headers": {"retries": "${N}"}}
    options = source_of(tmp_path, {"OBEY": "False", "N": "1"}, request=request).request
    assert (options.rate_limit, options.robots, options.headers) == (0.5, False, {"retries": "1"})


def test_a_pattern_is_not_searched_for_variables(tmp_path):
    source = source_of(tmp_path, fields={"it": {"pattern": "${A}"}})
    assert source.fields[0].pattern == "${A}"


def url(text):
    return {"sources": [{"url": text}]}


def login(**form):
    return {"request": {"login": {"url": "https://a.example/in", "form": form}}}


@pytest.mark.parametrize(
    ("changes", "secrets"),
    [
        (url("https://a.example/${API_TOKEN}/all"), {"swordfish"}),
        (url("https://a.example/?api_key=${PLAIN}&q=lamps"), {"Portugal"}),
        (url("https://a.example/?apiKey=a%2Bb"), {"a+b", "a%2Bb"}),
        (url(f"https://a.example/?key={RANDOM}"), {RANDOM}),
        (url("https://me:hunter2@a.example/"), {"hunter2"}),
        ({"sources": [{"url": "https://a.example", "json": {"a": {"token": "t0p"}}}]}, {"t0p"}),
        ({"request": {"proxy": "me:hunter2@proxy.example:3128"}}, {"hunter2"}),
        ({"request": {"headers": {"Authorization": "Bearer abcd"}}}, {"abcd"}),
        ({"request": {"headers": {"Cookie": "lang=en; PHPSESSID=abcd"}}}, {"abcd"}),
        ({"request": {"headers": {"X-Client": "${CLIENT}"}}}, {RANDOM}),
        (url("https://a.example/${CLIENT}x?k=${CLIENT}"), {RANDOM}),
        (url("https://a.example/${CLIENT}/all"), set()),
        ({"request": {"cookies": {"session": "abcd", "country": "${PLAIN}"}}}, {"abcd"}),
        (login(user="${CLIENT}", kennwort="${PLAIN}"), {"Portugal"}),
        (login(email="me@a.example", password="hunter2"), {"hunter2"}),
        (url("${AUTH_BASE}/all?q=${SEARCH_KEYWORD}&author=${AUTHOR}&to=${TURKEY}"), set()),
        (url("https://a.example/?key=lamps&sort_key=popularity&session=2024"), set()),
        (url("https://a.example/?countryKey=Portugal&region_key=South%20Africa"), set()),
        (url("https://a.example/?citykey=S%C3%A3o+Paulo&brandKey=NorthFace&langKey=pt-PT"), set()),
        (url("https://a.example/?categoryKey=summer-sale-2027&storeKey=1042"), set()),
        (url("https://a.example/?tokenSymbol=Ethereum&sessionType=workshop&skiPass=Weekly"), set()),
        ({"sources": [{"url": "https://a.example", "json": {"countryKey": "Portugal"}}]}, set()),
        ({"request": {"cookies": {"countryKey": "Portugal"}}}, set()),
        (url("https://a.example/?countryKey=${PLAIN}"), {"Portugal"}),
        (url(f"https://a.example/?countryKey={RANDOM}"), {RANDOM}),
        (url("https://a.example/?shopKey=a1b2c3&mapKey=hXkTqPzw"), {"a1b2c3", "hXkTqPzw"}),
        (url("https://a.example/?shopKey=my-secret&wskey=Lamps"), {"my-secret", "Lamps"}),
        (url("https://a.example/?apiKey=Portugal&access_token=Iceland"), {"Portugal", "Iceland"}),
        (url("https://a.example/?subscription-key=Portugal&appKey=Spain"), {"Portugal", "Spain"}),
        (url("https://a.example/?countryKey=Portugal&password=Portugal"), {"Portugal"}),
        ({"request": {"headers": {"X-Shop-Key": "swordfish"}}}, {"swordfish"}),
        ({"request": {"cookies": {"cookie_consent": "true"}}}, set()),
    ],
)
def test_credentials_are_secrets_and_ordinary_values_are_not(tmp_path, changes, secrets):
    variables = {"API_TOKEN": "swordfish", "CLIENT": RANDOM, "AUTH_BASE": "https://a.example"}
    variables |= dict.fromkeys(("PLAIN", "SEARCH_KEYWORD", "AUTHOR", "TURKEY"), "Portugal")
    assert set(source_of(tmp_path, variables, **changes).secrets.values.values()) == secrets


def test_a_url_that_release_1_0_0_masked_is_still_restored(tmp_path):
    address = f"https://a.example/?countryKey=Portugal&apiKey={RANDOM}"
    secrets = source_of(tmp_path, **url(address)).secrets
    stored = "https://a.example/?countryKey=${PARAMETER_COUNTRYKEY}&apiKey=${PARAMETER_APIKEY}"
    assert secrets.former.mask_url(address) == stored
    assert secrets.unmask(stored) == secrets.unmask(secrets.mask_url(address)) == address
    assert "Portugal" in secrets.mask_url(address)


def test_a_masked_secret_reads_as_its_variable(tmp_path):
    headers = {"Authorization": "Bearer ${SHOP_KEY}"}
    source = source_of(tmp_path, {"SHOP_KEY": RANDOM}, request={"headers": headers})
    assert source.secrets.mask(f"refused {RANDOM}") == "refused ${SHOP_KEY}"


@pytest.mark.parametrize(
    "changes",
    [
        {"request": {"headers": {"X-It": "hunter2\nX-Other: 1"}}},
        {"request": {"headers": {"X-It": "hunter2€"}}},
        {"request": {"headers": "X-It: hunter2"}},
        {"request": {"cookies": {"a": "hunter2; b=1"}}},
        {"request": {"proxy": "http://me:hunter2/#@proxy.example"}},
        {"request": {"retries": "${MY_TOKEN}"}},
        {"sources": ["https://a.example/" + "x" * 55 + "${MY_TOKEN}"]},
        url("a.example/${MY_TOKEN}"),
        url("a.example/?k=hunter2"),
    ],
)
def test_a_refusal_never_shows_a_credential(tmp_path, changes):
    [problem] = draft_of(tmp_path, {"MY_TOKEN": "hunter2-and-more"}, **changes).problems
    assert "hunt" not in problem.message
