"""A page whose only field is a `multiple` list keeps its record when the list is empty."""

import pytest

from tests.support.shop import crawl_here, stored


def origins(site, kind):
    pages = [{"url": site.url(f"/{number}")} for number in (1, 2, 3)]
    return {
        "pages": pages,
        "posted": [each | {"method": "POST", "json": {"a": 1}} for each in pages],
        "followed": [{"url": site.url("/index"), "follow": [{"link_selector": "a"}]}],
        "numbered": [{"url_template": site.url("/{n}")}],
    }[kind]


@pytest.mark.parametrize(
    ("kind", "emptied"),
    [("pages", 1), ("posted", 1), ("followed", 1), *(("numbered", n) for n in (1, 2, 3))],
)
def test_the_record_stays_and_the_run_says_so(home, site, kind, emptied):
    site["/index"] = "<a href=/1>1</a><a href=/2>2</a><a href=/3>3</a>"
    for number in (1, 2, 3):
        site[f"/{number}"] = f"<h1>Jobs</h1><ul><li>Cook {number}</ul>"
    fields = {"jobs": {"selector": "li", "multiple": True}}
    home.config("jobs", {"sources": origins(site, kind), "fields": fields})
    assert crawl_here(home, "jobs").records_added == 3
    site[f"/{emptied}"] = "<h1>Jobs</h1><ul></ul>"
    runs = [crawl_here(home, "jobs") for _ in range(3)]
    assert len(stored(home, "jobs")) == 3
    assert runs[-1].status != "success" or runs[-1].warnings
