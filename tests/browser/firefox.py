"""A stock Firefox, driven over WebDriver BiDi, behind the few calls of Playwright's that our tests share.

Playwright needs its own build of Firefox. Its `moz-firefox` channel sends commands that Firefox ESR lacks.
"""

import asyncio
import itertools
import json
import os
import shutil
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import anyio
from websockets.asyncio.client import connect

from tests.support import PATIENCE, Process, eventually, free_port, require

PREFERENCES = {
    # A test browser has no business with anything but our servers.
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtab.preload": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.update.enabled": False,
    "browser.topsites.contile.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.localDomains": "site.test",
    "network.proxy.type": 0,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "telemetry.fog.test.localhost_port": -1,
    "toolkit.telemetry.server": "",
    # A new process for each tab and frame would take most of the tests' time.
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.webContentIsolationStrategy": 0,
}
ENVIRONMENT = {
    "MOZ_CRASHREPORTER_DISABLE": "1",
    "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1",  # or it ignores `services.settings.server`
}

_EVALUATE = """async (source, argument, truth) => {
  const value = (0, eval)(source);
  const result = await (typeof value === "function" ? value(JSON.parse(argument)) : value);
  return JSON.stringify(truth ? Boolean(result) : result, (_, each) => each ?? null);
}"""
# Firefox's log would not do, since it lists failed requests among the uncaught errors.
_REPORT_UNCAUGHT = """(send) => {
  addEventListener("error", ({ error, message }) => send(String(error?.message ?? message)));
  addEventListener("unhandledrejection", ({ reason }) => send(String(reason?.message ?? reason)));
}"""
_EXPOSE = """(send) => {
  const calls = (window.exposedCalls = []);
  window[%s] = () => new Promise((resolve, reject) => send(calls.push({ resolve, reject }) - 1));
}"""


class FirefoxError(Exception):
    """A command was refused, or a script threw."""


@asynccontextmanager
async def running_firefox(folder):
    """`folder` is its profile and its home."""
    program, port = shutil.which("firefox-esr") or require("firefox"), free_port()
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
    (folder / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", port]
    env = os.environ | ENVIRONMENT | {"HOME": str(folder)}
    with Process(command, port=port, log_path=folder / "firefox.log", env=env) as process:
        await eventually(lambda: "WebDriver BiDi listening" in process.log, "Firefox to take commands")
        url = f"ws://127.0.0.1:{port}/session"
        async with (
            connect(url, max_size=None, ping_interval=None, open_timeout=PATIENCE, proxy=None) as socket,
            anyio.create_task_group() as tasks,
        ):
            firefox = Firefox(socket, tasks)
            await firefox.send("session.new", capabilities={})
            await firefox.send("session.subscribe", events=["script.message"])
            await firefox.preload(_REPORT_UNCAUGHT, "uncaught")
            yield firefox
            tasks.cancel_scope.cancel()


class Firefox:
    def __init__(self, socket, tasks):
        self.pages, self.tasks = {}, tasks
        self._socket, self._ids, self._replies = socket, itertools.count(), defaultdict(asyncio.Queue)
        tasks.start_soon(self._read)

    async def send(self, method, **params):
        id = next(self._ids)
        await self._socket.send(json.dumps({"id": id, "method": method, "params": params}))
        with anyio.fail_after(3 * PATIENCE):
            reply = await self._replies[id].get()
        if reply["type"] == "error":
            raise FirefoxError(f"{method}: {reply['error']}: {reply['message']}")
        return reply["result"]

    async def _read(self):
        async for text in self._socket:
            message = json.loads(text)
            if message["type"] != "event":
                self._replies[message["id"]].put_nowait(message)
            elif page := self.pages.get(message["params"]["source"].get("context")):
                page.hear(message["params"]["channel"], message["params"]["data"]["value"])

    async def preload(self, function, channel, **where):
        """Each new document first calls `function`, with a function that sends a value to `Page.hear`."""
        sender = {"type": "channel", "value": {"channel": channel}}
        await self.send("script.addPreloadScript", functionDeclaration=function, arguments=[sender], **where)

    async def new_context(self):
        return Context(self, (await self.send("browser.createUserContext"))["userContext"])


class Context:
    """Tabs that share a cache and connections with no others."""

    def __init__(self, firefox, id):
        self.firefox, self._id = firefox, id

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.firefox.send("browser.removeUserContext", userContext=self._id)

    async def new_page(self):
        tab = await self.firefox.send("browsingContext.create", type="tab", userContext=self._id)
        return self.firefox.pages.setdefault(tab["context"], Page(self, tab["context"]))

    async def set_offline(self, offline):
        state = {"type": "offline"} if offline else None
        await self.firefox.send(
            "emulation.setNetworkConditions", networkConditions=state, userContexts=[self._id]
        )


class Page:
    def __init__(self, context, id):
        self.context, self._id, self._send = context, id, context.firefox.send
        self._timeout = PATIENCE * 1000
        self._on_error = self._exposed = None

    def set_default_timeout(self, timeout):
        self._timeout = timeout

    def on(self, event, listener):
        assert event == "pageerror", f"Firefox's driver does not report {event}"
        self._on_error = listener

    def hear(self, channel, value):
        if channel == "call":
            self.context.firefox.tasks.start_soon(self._answer, value)
        elif self._on_error:
            self._on_error(SimpleNamespace(message=value))

    async def goto(self, url):
        await self._send("browsingContext.navigate", context=self._id, url=url, wait="complete")

    async def evaluate(self, expression, arg=None, *, truth=False):
        """The argument and the result travel as JSON."""
        texts = [{"type": "string", "value": each} for each in (expression, json.dumps(arg))]
        outcome = await self._send(
            "script.callFunction",
            functionDeclaration=_EVALUATE,
            arguments=[*texts, {"type": "boolean", "value": truth}],
            target={"context": self._id},
            awaitPromise=True,
        )
        if outcome["type"] == "exception":
            raise FirefoxError(outcome["exceptionDetails"]["text"])
        return json.loads(outcome["result"].get("value", "null"))

    async def wait_for_function(self, expression, *, arg=None, polling=None, timeout=None):
        seconds = (timeout or self._timeout) / 1000
        await eventually(lambda: self.evaluate(expression, arg, truth=True), expression, seconds)

    async def expose_function(self, name, function):
        """One function with no parameters, for the documents that are loaded from now on."""
        self._exposed = function
        await self.context.firefox.preload(_EXPOSE % json.dumps(name), "call", contexts=[self._id])

    async def _answer(self, call):
        try:
            script, value = f"(value) => exposedCalls[{call}].resolve(value)", self._exposed()
        except Exception as error:
            script, value = f"(text) => exposedCalls[{call}].reject(new Error(text))", str(error)
        with suppress(FirefoxError):  # the page has gone
            await self.evaluate(script, value)
