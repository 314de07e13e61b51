"""The browser client behind proxies: our nginx config, and what others rewrite, log or refuse."""

import re
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.support import Process, Site, eventually, free_port, require, token, unique

from .tabs import on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

NGINX_CONF = Path(__file__).parents[2] / "deploy/nginx.conf"
OVER_A_DOCUMENT = ["." * 200_000] * 3  # an iframe is replaced after 512 KiB


@pytest.fixture(scope="module")
def stack(shared_stack):
    return shared_stack()


@pytest.fixture
def start_nginx(stack, tmp_path):
    """Starts deploy/nginx.conf with this test's addresses, and returns its public URL."""
    started = []

    def start(edge_port):
        port, text = free_port(), NGINX_CONF.read_text().replace("/tmp/", f"{tmp_path}/")
        for pattern, ours in {
            r"edge-\d:8080": f"127.0.0.1:{edge_port}",
            r"writer-\d:8081": f"127.0.0.1:{stack.writer.port}",
            r"0\.0\.0\.0:8080": f"127.0.0.1:{port}",
            r"0\.0\.0\.0:8081": f"127.0.0.1:{free_port()}",
            r"worker_processes auto;": "daemon off; master_process off;",
            r"worker_connections \d+": "worker_connections 256",
        }.items():
            text = re.sub(pattern, ours, text)
        (config := tmp_path / "nginx.conf").write_text(text)
        command = [require("nginx"), "-p", tmp_path, "-c", config, "-e", "stderr"]
        started.append(Process(command, port=port, log_path=tmp_path / "nginx.log"))
        started[-1].start()
        return f"http://127.0.0.1:{port}"

    yield start
    for nginx in started:
        nginx.kill()


async def test_a_post_too_large_for_nginx_or_the_edge_fails_alone(stack, open_tab, start_nginx):
    channel, tab = unique("guest"), await open_tab(url=start_nginx(stack.edge.port))
    script = "(c) => Promise.all([2_200_000, 1_900_000, 1].map((size) => outcome(c, 'x'.repeat(size))))"
    assert await tab.run(script, channel) == [["too_large", False], ["too_large", False], "stored"]
    assert await stack.stored(channel) == ["x"]


@pytest.mark.firefox
async def test_an_event_source_with_credentials_keeps_trying_while_nginx_has_no_edge(open_tab, start_nginx):
    tab = await open_tab()
    opened = await tab.run(
        """(url) => new Promise((resolve) => {
          const source = new EventSource(`${url}/v1/sse/open:news`, { withCredentials: true });
          source.onopen = source.onerror = ({ type }) => resolve(type);
        })""",
        start_nginx(free_port()),
    )
    assert opened == "open"


@on_each_transport
async def test_urls_hold_nothing_that_a_proxy_rewrites_and_no_token(stack, open_tab, network, kind):
    """Traefik merges slashes, resolves dots and turns `;` into `&`. Most proxies log URLs."""
    names = [unique("room") + tail for tail in ("//b", ";b", "/../b", "/./b/", "+ %2F&#?")]
    jwt = token(subscribe=["room:*"], publish=["room:*"])
    tab = await open_tab(kind, url=network.url, token=jwt)
    await tab.follow(*names, after="0")
    for name in names:
        await tab.post(name, name, event="a;b//c")
        assert await tab.data(name, 1) == [name]
        page = await tab.run("(name) => client.history(name)", name)
        assert [(each["channel"], each["event"]) for each in page["messages"]] == [(name, "a;b//c")]
    assert [each for each in network.targets if not re.fullmatch(r"/v1/\w+(\?[\w%+&=.*-]*)?", each)] == []
    assert [each for each in network.targets if jwt in each and not each.startswith("/v1/iframe")] == []


@pytest.mark.firefox
async def test_an_iframe_whose_next_document_is_refused_moves_on_at_once(stack, open_tab, network, channel):
    tab = await open_tab(url=network.url, transports=["iframe", "poll"], connectTimeout=600_000)
    await tab.follow(channel)
    await tab.reaches(transport="iframe")
    network.blocked = {"iframe"}
    await stack.publish(channel, OVER_A_DOCUMENT)
    await tab.reaches(transport="poll")
    await stack.publish(channel, ["next"])
    assert await tab.data(channel, 4) == [*OVER_A_DOCUMENT, "next"]


BARE_FRAME = """(src) => {
  addEventListener("message", ({ data }) => data.type === "message" && seen[data.channel].push(data));
  document.body.append(Object.assign(document.createElement("iframe"), { src }));
}"""


@pytest.mark.firefox
@pytest.mark.parametrize("start", ["after", "lastEventId"])
async def test_an_iframe_with_no_client_reloads_itself_where_it_stopped(stack, open_tab, network, start):
    name, tab = unique() + "//a;b", await open_tab()
    await tab.run("(name) => { seen[name] = [] }", name)
    await tab.run(BARE_FRAME, f"{network.url}/v1/iframe?{urlencode({'channel': name, start: 0})}")
    await eventually(lambda: network.targets, "the frame to load")
    values = [f"{n}{filler}" for n, filler in enumerate(OVER_A_DOCUMENT * 2)]
    await stack.publish(name, values)
    assert await tab.data(name, len(values)) == values
    assert len(network.targets) > 1 and not re.search(r"//|;", " ".join(network.targets))


@pytest.mark.firefox
async def test_an_iframe_that_is_cut_off_between_two_channels_keeps_both(stack, open_tab):
    one, two, tab = unique(), unique(), await open_tab()
    await stack.publish(two, OVER_A_DOCUMENT)  # so that the document ends
    target = f"/v1/iframe/{one}?channel={two}&after=0"
    whole = (await stack.edge.request("GET", target)).content
    answers = [whole[: whole.rindex(b"<script>", 0, whole.index(two.encode()))]]
    with Site(lambda _: (200, answers.pop() if answers else b"", {"Content-Type": "text/html"})) as proxy:
        await tab.run(BARE_FRAME, proxy.url + target)
        await eventually(lambda: len(proxy.calls) > 1, "the frame to reload")
    assert proxy.calls[1].path == target
