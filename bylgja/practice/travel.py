"""The directory of destination management companies."""

from html import escape

from bylgja.practice.inventory import Company, companies
from bylgja.practice.pages import Reply, Visit, cards, facts, not_found, page, tags


def listing(visit: Visit) -> Reply:
    shown = cards(visit, [_card(company) for company in companies(visit.look.day)])
    return page(visit, "Travel", f"<h1>Destination management companies</h1>\n{shown}")


def detail(visit: Visit, slug: str) -> Reply:
    company = next((each for each in companies(visit.look.day) if each.slug == slug), None)
    if not company:
        return not_found(visit)
    rows = {
        "Founded": company.founded,
        "Staff": company.staff,
        "Languages": ", ".join(company.languages),
    }
    content = f"""<article>
<h1>{escape(company.name)}</h1>
<p class="{visit.css("about")}">{escape(company.description)}</p>
<h2>Destinations</h2>
{tags("destinations", company.destinations)}
<h2>Services</h2>
{tags("services", company.services)}
{facts(rows)}
<p>Write to <a class="{visit.css("email")}" href="mailto:{company.email}">{company.email}</a></p>
</article>"""
    return page(visit, company.name, content)


def _card(company: Company) -> str:
    return f"""<li class="company">
<h2><a href="/travel/dmc/{company.slug}">{escape(company.name)}</a></h2>
{tags("destinations", company.destinations)}
{tags("services", company.services)}
</li>"""
