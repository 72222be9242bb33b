"""A real Chromium, for a test to drive."""

from contextlib import closing, contextmanager

from tests.support.needs import need_program


@contextmanager
def chromium():
    """Leave the block before any test uses asyncio: Playwright keeps a loop running inside it."""
    program = need_program("chromium")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program)) as browser,
    ):
        yield browser
