"""What a page says about itself: the items that it declares, its kind, and its login form."""

import re
from urllib.parse import urlsplit

from bylgja.authoring.analysis.elements import elements_in, is_boilerplate
from bylgja.extract.document import Scope
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsonld import LinkedData
from bylgja.extract.links import Links
from bylgja.extract.wordset import word_set
from bylgja.model.urls import without_fragment

_ONE_THING = word_set("Article NewsArticle BlogPosting JobPosting Recipe Event Product")
_LOGIN = re.compile(
    r"(?<![^\W\d_])(?:log[ _-]?[io]n|sign[ _-]?[io]n|auth(?:enticat\w+|orize)?|sso|anmeld(?:en|ung)"
    r"|einloggen|connexion|se connecter|iniciar sesi[oó]n|acceso|accedi|entrar|inloggen|logga in"
    r"|logg inn|log ind|innskráning|kirjaudu|zaloguj|logowanie|přihlášení|giriş|вход|войти"
    r"|авторизация)(?![^\W\d_])|ログイン|登录|登入|로그인",
    re.I,
)


def declared_links(scope: Scope) -> set[str]:
    """Return the URLs of the items in the page's longest JSON-LD ItemList."""
    if scope.node is None:
        return set()
    data, links = LinkedData([scope.node]), Links(scope.document)
    lists = [set[str]()]
    for node in data.of_type("ItemList"):
        entries = data.step([node], "itemListElement")
        items = data.step(entries, "item")
        hrefs = (*data.step([*entries, *items], "url"), *items)
        urls = (links.resolved(href) for href in hrefs if isinstance(href, str))
        lists.append({without_fragment(url) for url in urls if url})
    return max(lists, key=len)


def declares_one_thing(scope: Scope) -> bool:
    """Return whether the page's data calls it one article, job, recipe, event or product."""
    assert scope.node is not None
    kinds = [str(node.get("@type")) for node in LinkedData([scope.node]).top_nodes]
    if count := sum(kind in _ONE_THING for kind in kinds):
        return count == 1
    metas = elements_in(scope, "meta")
    return any(each.get("property") == "article:published_time" for each in metas)


def is_login_page(scope: Scope, asked_url: str, has_content: bool) -> bool:
    """Tell a login page from one that only has a login box beside its content."""
    inputs = elements_in(scope, "input")
    passwords = [each for each in inputs if each.get("type", "").lower() == "password"]
    path = urlsplit(scope.document.url).path
    is_at_login = bool(_LOGIN.search(path))
    was_sent_there = is_at_login and path != urlsplit(asked_url).path
    headings = elements_in(scope, "h1")
    titles = (*elements_in(scope, "title")[:1], *(headings if len(headings) == 1 else ()))
    is_titled = any(_LOGIN.search(visible_text(each)[:100] or each.text or "") for each in titles)
    if not passwords:  # The form may ask for the name first, or be built by a script.
        names = (e for e in inputs if e.get("type") == "email" or "user" in e.get("name", ""))
        is_first_step = is_titled and not all(map(is_boilerplate, names))
        return is_first_step or (was_sent_there and (is_titled or not has_content))
    if was_sent_there or (is_titled and (is_at_login or not all(map(is_boilerplate, passwords)))):
        return True
    return not has_content and not all(map(is_boilerplate, passwords))
