"""The browser's windows. Opening one costs several pages' worth of CPU, so each is used again."""

import asyncio
from contextlib import suppress

from playwright import async_api

from bylgja.fetch.browser.traffic import Traffic

_CLEAR_SECONDS = 3


class Window:
    """One page in a context of its own, so that pages built side by side share no cookies."""

    def __init__(self, page: async_api.Page) -> None:
        self.page = page
        self.traffic: Traffic | None = None

    @classmethod
    async def open(cls, browser: async_api.Browser, user_agent: str) -> "Window":
        context = await browser.new_context(
            user_agent=user_agent, service_workers="block", accept_downloads=False
        )
        window = cls(await context.new_page())
        await context.route("**/*", window._answer)
        return window

    async def clear(self) -> bool:
        """Make it ready for another page. If that fails, as when a script is stuck, close it."""
        self.traffic = None
        context = self.page.context
        with suppress(async_api.Error, TimeoutError):
            async with asyncio.timeout(_CLEAR_SECONDS):
                await self.page.goto("about:blank")
                await context.clear_cookies()
                if len(context.pages) == 1:  # no pop-ups
                    return True
        with suppress(async_api.Error):
            await context.close()
        return False

    async def _answer(self, route: async_api.Route) -> None:
        if self.traffic:
            await self.traffic.answer(route, self.page)
        else:
            with suppress(async_api.Error):
                await route.abort("aborted")
