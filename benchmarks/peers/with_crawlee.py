"""Crawls the shop with Crawlee's ParselCrawler, by the selectors of bylgja's config."""

import json
import sys
from pathlib import Path
from urllib.parse import urljoin

import uvloop
from crawlee import ConcurrencySettings, Request, service_locator
from crawlee.configuration import Configuration
from crawlee.crawlers import ParselCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import MemoryStorageClient


async def crawl(config, records):
    source, connections = config["sources"][0], config["request"]["concurrency"]
    items = f"{config['listing']['link_selector']}::attr(href)"
    onward = f"{source['pagination']['next_selector']}::attr(href)"
    fields = {
        name: field["selector"] + (f"::attr({field['attr']})" if "attr" in field else "::text")
        for name, field in config["fields"].items()
    }
    service_locator.set_configuration(Configuration(log_level="ERROR"))
    # It downloads a list of suffixes only for a host that has a name, and the shop's has none.
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        http_client=ImpitHttpClient(browser=None, persist_cookies_per_session=False),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=connections,
            desired_concurrency=connections,
            max_concurrency=connections,
        ),
        use_session_pool=False,
        retry_on_blocked=False,
        respect_robots_txt_file=True,
    )

    @crawler.router.default_handler
    async def listing(context):
        def urls(selector):
            return [
                urljoin(context.request.url, link)
                for link in context.selector.css(selector).getall()
            ]

        # The next listing goes first, so that the connections never wait for work.
        await context.add_requests(urls(onward))
        await context.add_requests([Request.from_url(url, label="item") for url in urls(items)])

    @crawler.router.handler("item")
    async def item(context):
        values = {name: context.selector.css(selector).get() for name, selector in fields.items()}
        print(json.dumps({"_url": context.request.url, **values}), file=records)

    await crawler.run([source["url"]])


if __name__ == "__main__":
    with Path(sys.argv[2]).open("w") as file:
        uvloop.run(crawl(json.loads(Path(sys.argv[1]).read_text()), file))
