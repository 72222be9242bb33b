"""Crawls the shop with Scrapy, by the selectors of bylgja's config."""

import argparse
import json
import sys
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import default_settings

SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "LOG_LEVEL": "ERROR",
    "ROBOTSTXT_OBEY": True,
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
    # By default it starts 100 tasks for the output of each page.
    "CONCURRENT_ITEMS": 1,
    # The default list has a proxy's error too, which imports Twisted's HTTP client.
    "RETRY_EXCEPTIONS": [
        name for name in default_settings.RETRY_EXCEPTIONS if "Tunnel" not in str(name)
    ],
    "MEMUSAGE_ENABLED": False,
    "REFERER_ENABLED": False,
    "METAREFRESH_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
    "DOWNLOADER_STATS": False,
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
    # The only user of tldextract, which would download a list of suffixes.
    "DOWNLOADER_MIDDLEWARES": {"scrapy.downloadermiddlewares.cookies.CookiesMiddleware": None},
    "EXTENSIONS": {
        "scrapy.extensions.telnet.TelnetConsole": None,
        "scrapy.extensions.remote_control.RemoteControl": None,
    },
    "SPIDER_MIDDLEWARES": {
        "scrapy.spidermiddlewares.depth.DepthMiddleware": None,
        "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": None,
        "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None,
    },
}
CACHE_SETTINGS = {
    "HTTPCACHE_ENABLED": True,
    "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
    # Else the cache guesses that a page is still fresh, and misses its change.
    "DEFAULT_REQUEST_HEADERS": {"Cache-Control": "max-age=0"},
}


class ParselShop(scrapy.Spider):
    name = "shop"

    def __init__(self, config):
        super().__init__(start_urls=[config["sources"][0]["url"]])
        self.items = f"{config['listing']['link_selector']}::attr(href)"
        self.onward = f"{config['sources'][0]['pagination']['next_selector']}::attr(href)"
        self.fields = {
            name: field["selector"] + (f"::attr({field['attr']})" if "attr" in field else "::text")
            for name, field in config["fields"].items()
        }

    def parse(self, response):
        onward, items = self.links(response)
        # The next listing goes first, so that the connections never wait for work.
        yield from response.follow_all(onward, priority=1)
        yield from response.follow_all(items, self.parse_item)

    def parse_item(self, response):
        return {"_url": response.url, **self.values(response)}

    def links(self, response):
        return response.css(self.onward).getall(), response.css(self.items).getall()

    def values(self, response):
        return {name: response.css(selector).get() for name, selector in self.fields.items()}


class FrostworkShop(ParselShop):
    def __init__(self, config):
        from frostwork import Page

        super().__init__(config)
        self.listing = Page().field_all("onward", self.onward).field_all("items", self.items)
        self.item = Page()
        for name, selector in self.fields.items():
            self.item = self.item.field(name, selector)

    def links(self, response):
        found = self.listing.extract_response(response)
        return found.get_all("onward"), found.get_all("items")

    def values(self, response):
        return self.item.extract_response(response).to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("records")
    parser.add_argument("--frostwork", action="store_true")
    parser.add_argument("--cache", action="store_true")
    given = parser.parse_args()
    config = json.loads(given.config.read_text())
    connections = config["request"]["concurrency"]
    # Pydantic is installed for Crawlee. Scrapy would import it, and pay in time and memory.
    sys.modules["pydantic"] = None
    process = AsyncCrawlerProcess(
        {
            **SETTINGS,
            **(CACHE_SETTINGS if given.cache else {}),
            "CONCURRENT_REQUESTS_PER_DOMAIN": connections,
            # So that a request is ready the moment a connection is free.
            "CONCURRENT_REQUESTS": 2 * connections,
            "FEEDS": {given.records: {"format": "jsonlines"}},
        }
    )
    process.crawl(FrostworkShop if given.frostwork else ParselShop, config)
    process.start()


if __name__ == "__main__":
    main()
