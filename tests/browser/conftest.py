"""Real browsers for the tests in this folder. Each test opens its own context in one.

Every test runs in Chromium. One with the mark `firefox` runs in Firefox too, and keeps to the calls that
`firefox.py` has.
"""

import shutil

import pytest

from tests.support.programs import require

from .console_tabs import console, console_stack, open_console  # noqa: F401 (fixtures)
from .event_source import page  # noqa: F401 (a fixture)
from .filtered import filtered_stack  # noqa: F401 (a fixture)
from .firefox import running_firefox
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


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("firefox"):
        metafunc.parametrize("browser", ["chromium", "firefox"], indirect=True)


@pytest.fixture
def browser(request):
    return request.getfixturevalue(getattr(request, "param", "chromium"))


@pytest.fixture(scope="session")
async def firefox(anyio_backend, tmp_path_factory):
    async with running_firefox(tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox


@pytest.fixture(scope="session")
async def chromium(anyio_backend):
    """Playwright's async `Browser`."""
    from playwright.async_api import async_playwright

    # The headless shell has the same engine. It builds no window for each context, so it needs half the CPU.
    program = shutil.which("chromium-headless-shell") or require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        await browser.close()
