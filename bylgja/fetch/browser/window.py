"""A browser window, whose every request goes to the Traffic of the page that it shows."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from typing import Any

from playwright import async_api

from bylgja.fetch.browser.traffic import Traffic

_CLEAR_SECONDS = 3


class Window:
    """A page in its own browser context, so that pages rendered together share no cookies.

    Windows are reused, because opening one costs as much CPU as rendering several pages.
    """

    def __init__(self, page: async_api.Page, devtools: async_api.CDPSession) -> None:
        self.page = page
        self.traffic: Traffic | None = None
        self._devtools = devtools
        self._seen_ids: set[str | None] = set()

    @classmethod
    async def open(cls, browser: async_api.Browser, user_agent: str) -> "Window":
        context = await browser.new_context(
            user_agent=user_agent, service_workers="block", accept_downloads=False
        )
        page = await context.new_page()
        window = cls(page, await context.new_cdp_session(page))
        await context.route("**/*", window._handle)
        # Playwright does not route the request that follows a redirect, so that is answered here.
        window._devtools.on("Fetch.requestPaused", window._handle_redirected)
        await window._devtools.send("Fetch.enable")
        return window

    async def clear(self) -> bool:
        """Prepare the window for another page, or close it and return False if that fails."""
        self.traffic = None
        self._seen_ids.clear()
        context = self.page.context
        with suppress(async_api.Error, TimeoutError):
            async with asyncio.timeout(_CLEAR_SECONDS):
                await self.page.goto("about:blank")
                await context.clear_cookies()
                if len(context.pages) == 1:  # no pop-ups
                    return True
        return await self.close()

    async def close(self) -> bool:
        """Close the window, with all that its pages have stored. Return False, as `clear` would."""
        self.traffic = None
        with suppress(async_api.Error):
            await self.page.context.close()
        return False

    async def _handle(self, route: async_api.Route) -> None:
        if self.traffic:
            await self.traffic.handle(route, self.page)
        else:
            with suppress(async_api.Error):
                await route.abort("aborted")

    async def _handle_redirected(self, event: dict[str, Any]) -> None:
        request, name = event["request"], {"requestId": event["requestId"]}
        # A request keeps its id through a redirect. A new one for the same URL is routed as usual.
        is_due = request["method"] == "GET" and event.get("networkId") in self._seen_ids
        self._seen_ids.add(event.get("networkId"))
        answer = self.traffic.take_redirected(request["url"]) if self.traffic and is_due else None
        with suppress(async_api.Error):  # the page may close at any moment
            if answer is None:
                await self._devtools.send("Fetch.continueRequest", name)
                return
            headers = dict(answer.headers)
            if origin := request["headers"].get("Origin"):  # as Playwright does for the others
                headers.setdefault("access-control-allow-origin", origin)
                headers.setdefault("access-control-allow-credentials", "true")
            lines = [
                {"name": key, "value": value}
                for key, values in headers.items()
                for value in values.split("\n")
            ]
            response = {"responseCode": answer.status, "responseHeaders": lines}
            body = b64encode(answer.body).decode()
            await self._devtools.send("Fetch.fulfillRequest", {**name, **response, "body": body})
