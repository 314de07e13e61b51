"""A real Chromium for the tests in this folder. Each test opens its own context in it."""

import shutil

import pytest

from tests.support.programs import require

from .event_source import page  # noqa: F401 (a fixture)
from .filtered import filtered_stack  # noqa: F401 (a fixture)
from .tabs import network, open_tab, site  # noqa: F401 (fixtures)

# A test browser has no business with anything but our servers.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP site.test 127.0.0.1",  # unlike loopback's own names, not a secure context
]


@pytest.fixture(scope="session")
async def browser(anyio_backend):
    """Playwright's async `Browser`."""
    from playwright.async_api import async_playwright

    # The headless shell has the same engine. It builds no window for each context, so it needs half the CPU.
    chromium = shutil.which("chromium-headless-shell") or require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        await browser.close()
