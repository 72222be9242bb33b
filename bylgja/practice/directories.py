"""The directory of travel companies, and the job board with its feed."""

from datetime import UTC, datetime, time
from email.utils import format_datetime
from html import escape

from bylgja.practice.inventory import Company, Vacancy, companies, jobs
from bylgja.practice.pages import (
    NOTICE,
    Reply,
    SiteRequest,
    cards,
    facts,
    json_script,
    not_found,
    page,
    tags,
)

_JOBS_IN_FEED = 10


def company_listing(request: SiteRequest) -> Reply:
    shown = cards(request, [_company_card(company) for company in companies(request.look.day)])
    return page(request, "Travel", f"<h1>Destination management companies</h1>\n{shown}")


def company_detail(request: SiteRequest, slug: str) -> Reply:
    company = next((each for each in companies(request.look.day) if each.slug == slug), None)
    if not company:
        return not_found(request)
    rows = {
        "Founded": company.founded,
        "Staff": company.staff,
        "Languages": ", ".join(company.languages),
    }
    content = f"""<article>
<h1>{escape(company.name)}</h1>
<p class="{request.css("about")}">{escape(company.description)}</p>
<h2>Destinations</h2>
{tags("destinations", company.destinations)}
<h2>Services</h2>
{tags("services", company.services)}
{facts(rows)}
<p>Write to <a class="{request.css("email")}" href="mailto:{company.email}">{company.email}</a></p>
</article>"""
    return page(request, company.name, content)


def _company_card(company: Company) -> str:
    return f"""<li class="company">
<h2><a href="/travel/dmc/{company.slug}">{escape(company.name)}</a></h2>
{tags("destinations", company.destinations)}
{tags("services", company.services)}
</li>"""


def job_listing(request: SiteRequest) -> Reply:
    shown = cards(request, [_job_card(job) for job in jobs(request.look.day)])
    return page(request, "Jobs", f"<h1>Jobs</h1>\n{shown}")


def job_detail(request: SiteRequest, slug: str) -> Reply:
    job = next((each for each in jobs(request.look.day) if each.slug == slug), None)
    if not job:
        return not_found(request)
    linked_data = {
        "@context": "https://schema.org",
        "@type": "JobPosting",
        "title": job.title,
        "datePosted": job.posted.isoformat(),
        "hiringOrganization": {"@type": "Organization", "name": job.company},
    }
    content = f"""<article>
<h1>{escape(job.title)}</h1>
<p><span class="{request.css("employer")}">{escape(job.company)}</span> ·
<span class="location">{job.location}</span></p>
<p class="{request.css("salary")}">€{job.salary:,} a year</p>
<p class="description">{escape(job.description)}</p>
{tags("skills", job.skills)}
{json_script(linked_data)}
</article>"""
    return page(request, job.title, content)


def job_feed(request: SiteRequest) -> Reply:
    items = "\n".join(
        f"<item><title>{escape(job.title)}</title><link>{request.base}/jobs/view/{job.slug}</link>"
        f"<pubDate>{format_datetime(datetime.combine(job.posted, time(9), UTC))}</pubDate>"
        f"<description>{escape(job.description)}</description></item>"
        for job in jobs(request.look.day)[:_JOBS_IN_FEED]
    )
    body = f"""<?xml version="1.0" encoding="utf-8"?>
<rss version="2.0"><channel>
<title>The latest jobs</title><link>{request.base}/jobs/</link><description>{NOTICE}</description>
{items}
</channel></rss>
"""
    return Reply(body, "application/rss+xml")


def _job_card(job: Vacancy) -> str:
    return f"""<li class="job">
<h2><a href="/jobs/view/{job.slug}">{escape(job.title)}</a></h2>
<p>{escape(job.company)} · {job.location}</p>
</li>"""
