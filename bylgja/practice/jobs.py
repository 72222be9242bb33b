"""The job board and its feed."""

from datetime import UTC, datetime, time
from email.utils import format_datetime
from html import escape

from bylgja.practice.inventory import Job, jobs
from bylgja.practice.pages import NOTICE, Reply, Visit, cards, json_script, not_found, page, tags

_JOBS_IN_FEED = 10


def listing(visit: Visit) -> Reply:
    shown = cards(visit, [_card(job) for job in jobs(visit.look.day)])
    return page(visit, "Jobs", f"<h1>Jobs</h1>\n{shown}")


def detail(visit: Visit, slug: str) -> Reply:
    job = next((each for each in jobs(visit.look.day) if each.slug == slug), None)
    if not job:
        return not_found(visit)
    linked_data = {
        "@context": "https://schema.org",
        "@type": "JobPosting",
        "title": job.title,
        "datePosted": job.posted.isoformat(),
        "hiringOrganization": {"@type": "Organization", "name": job.company},
    }
    content = f"""<article>
<h1>{escape(job.title)}</h1>
<p><span class="{visit.css("employer")}">{escape(job.company)}</span> ·
<span class="location">{job.location}</span></p>
<p class="{visit.css("salary")}">€{job.salary:,} a year</p>
<p class="description">{escape(job.description)}</p>
{tags("skills", job.skills)}
{json_script(linked_data)}
</article>"""
    return page(visit, job.title, content)


def feed(visit: Visit) -> Reply:
    items = "\n".join(
        f"<item><title>{escape(job.title)}</title><link>{visit.base}/jobs/view/{job.slug}</link>"
        f"<pubDate>{format_datetime(datetime.combine(job.posted, time(9), UTC))}</pubDate>"
        f"<description>{escape(job.description)}</description></item>"
        for job in jobs(visit.look.day)[:_JOBS_IN_FEED]
    )
    body = f"""<?xml version="1.0" encoding="utf-8"?>
<rss version="2.0"><channel>
<title>The latest jobs</title><link>{visit.base}/jobs/</link><description>{NOTICE}</description>
{items}
</channel></rss>
"""
    return Reply(body, "application/rss+xml")


def _card(job: Job) -> str:
    return f"""<li class="job">
<h2><a href="/jobs/view/{job.slug}">{escape(job.title)}</a></h2>
<p>{escape(job.company)} · {job.location}</p>
</li>"""
