"""The code in docs/guide.md, run as it is printed but for its ports."""

import re
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.cli.terminal import Dev, Terminal
from tests.harness import PATIENCE, Process, clean_environment, free_port
from tests.harness.programs import redis_program

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

GUIDE = Path(__file__).parents[2] / "docs/guide.md"


def blocks(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", GUIDE.read_text("utf-8"), re.S | re.M))


@pytest.mark.parametrize("own_rule", [False, True], ids=["default rules", "the guide's rule"])
async def test_the_guide_makes_a_live_thread(browser, tmp_path, own_rule):
    redis_program()
    (tmp_path / "rules.toml").write_text(blocks("toml"))
    with Dev(tmp_path, *["--config", "rules.toml"] * own_rule) as dev:
        (tmp_path / "app.py").write_text(blocks("python").replace("8080", str(dev.edge_ports[0])))
        (tmp_path / "templates").mkdir()
        (tmp_path / "templates/thread.html").write_text(blocks("html"), "utf-8")
        Terminal(tmp_path).run("publish", "comments:hello", '{"text": "First!"}')
        port = free_port()
        run = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', tmp_path, sys.executable, "-m", "quart", "run"]
        with Process([*run, "--port", port], port=port, log_path=tmp_path / "log", env=clean_environment()):
            async with await browser.new_context() as context:
                pages = [await context.new_page() for _ in range(2)]
                for page in pages:
                    await page.goto(f"http://127.0.0.1:{port}")
                await pages[1].get_by_label("Your comment").fill("<b>Second</b>")
                await pages[1].get_by_role("button").click()
                for page in pages:
                    await expect(page.locator("li")).to_have_text(
                        ["Anonymous: First!", "guest: <b>Second</b>"], timeout=PATIENCE * 1000
                    )
