"""What only the forever iframe has: a document in which messages stay text, and which ends in time."""

import re
from html.parser import HTMLParser

import pytest

from tests.support import Iframe, problem, route, unique

pytestmark = pytest.mark.anyio

MARKUP = [
    "</script><script>alert(1)</script>",
    "</ScRiPt ><img src=x onerror=alert(1)>",
    "<!--<script>",
    '");alert(1);("',
    '\\");alert(1);//',
    "\u2028alert(1)\u2029\r\n\0",
    "\n<script>again(0)</script>\n",
    "&lt;&amp;${alert(1)}`",
]
ONE_CALL = re.compile(r'e\("([^"\\<\n\r]|\\.)*"\)')


class Elements(HTMLParser):
    """What a browser would build from `html`: each tag, and the text of each script."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.scripts = [], []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, text):
        if text.strip():
            self.scripts.append(text)


async def test_the_document_is_uncached_unbuffered_html(stack, channel):
    async with Iframe(stack.edge).subscribe(channel) as events:
        assert events.headers["content-type"].lower() == "text/html; charset=utf-8"
        assert "no-" in events.headers["cache-control"]
        assert events.headers["x-accel-buffering"] == "no"
        assert events.headers["x-content-type-options"] == "nosniff"


async def test_a_message_is_one_call_with_one_string_whatever_it_holds(stack, channel):
    iframe = Iframe(stack.edge)
    async with iframe.subscribe(channel) as raw, iframe.subscribe(channel) as parsed:
        for text in MARKUP:
            for body in ({"json": {text: text}}, {"content": text, "headers": {"Content-Type": "text/html"}}):
                assert (await stack.post(channel, **body)).status_code == 201
                elements = Elements((await raw.line()).decode())
                assert elements.tags == ["script"]
                assert ONE_CALL.fullmatch("".join(elements.scripts))
            assert await parsed.data(2) == [{text: text}, text]


async def test_names_and_parameters_stay_text_too(stack):
    markup = "</script><img src=x onerror=alert(1)>"
    channel = unique() + markup
    item = {"channel": channel, "data": "the end", "sender": markup, "info": {"name": markup}}
    assert "id" in (await stack.writer.request("POST", "/v1/publish", json=[item])).json()["results"][0]
    iframe, document = Iframe(stack.edge), b""
    async with iframe.open(iframe.target(channel, after="0", token=markup, other=markup)) as events:
        while b"the end" not in document:
            document += await events.line() + b"\n"
    assert "img" not in Elements(document.decode()).tags


async def test_an_origin_that_is_not_one_is_refused(stack, channel):
    for origin in ['https://a.example"+alert(1)+"', "</script>", "https://a.example/path", "javascript:1"]:
        refused = await Iframe(stack.edge).refusal(route("iframe", channel, origin=origin))
        assert problem(refused) == (400, "bad_parameter"), origin


async def test_a_browser_is_refused_in_a_type_that_its_frame_can_load(stack):
    target = route("iframe", unique("private"))
    refused = await stack.edge.request("GET", target, headers={"Accept": "text/html,*/*;q=0.8"})
    assert (refused.status_code, refused.json()["code"]) == (401, "unauthorized")
    assert refused.headers["content-type"] == "application/json"


@pytest.mark.parametrize(
    ("origin", "parent"),
    [("https://eu.shop.example", "https://eu.shop.example"), (None, "https://blog.example")],
)
async def test_under_an_allow_list_the_document_posts_to_allowed_origins(guarded, channel, origin, parent):
    iframe, head = Iframe(guarded.edges[2]), b""
    async with iframe.open(iframe.target(channel, origin=origin)) as events:
        while not (line := await events.line()).startswith(b"<script>e("):
            head += line
    assert f'parents = ["{parent}"];' in head.decode()


async def test_an_origin_off_the_allow_list_gets_no_document(guarded, channel):
    iframe = Iframe(guarded.edges[2])
    for origin, status in [("*", 400), ("null", 400), ("https://other.example", 403)]:
        assert problem(await iframe.refusal(iframe.target(channel, origin=origin)))[0] == status


@pytest.mark.parametrize("backlog", [False, True], ids=["live", "backlog"])
async def test_a_document_ends_before_it_grows_large_and_the_next_goes_on(stack, channel, backlog):
    values = [[n, "x" * 20_000] for n in range(150)]
    if backlog:
        await stack.publish(channel, values)
    async with Iframe(stack.edge).subscribe(channel, after="0") as events:
        for start in range(0, len(values), 5):
            if not backlog:
                await stack.publish(channel, values[start : start + 5])
            assert await events.data(5) == values[start : start + 5]
    assert len(events.sizes) > 2
    assert max(events.sizes) < 1.5 * 2**20
