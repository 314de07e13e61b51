"""The browser client as an npm package: packed, installed, imported and type-checked."""

import json
import re
import subprocess
import tarfile
from importlib.metadata import version

import pytest

from tailrace_edge.browser.bundle import bundle
from tests.support import require, unique

from .tabs import SOURCE, on_each_transport

pytestmark = pytest.mark.browser

USAGE = """
import { Tailrace, TailraceError, type Held, type Status, type Stored } from "tailrace";

const client = new Tailrace({ url: ["https://a.example"], token: async () => "jwt", transports: ["sse"] });
const page = await client.history<{ text: string }>("news", { limit: 20 });
const subscription = client.subscribe<{ text: string }>("news", {
  after: page.cursor,
  onMessage: ({ data, sender }) => console.log(data.text.length, sender?.length),
  onEdited: ({ target, data }) => console.log(target.length, data.text.length),
  onRetracted: ({ target }) => console.log(target.length),
  onGap: ({ missed }) => console.log(missed ?? 0),
  onPresence: ({ count, members }) => console.log(count.toFixed(), members?.[0].sender.length),
  onSignal: ({ event, sender }) => console.log(event.length, sender?.length),
  onError: ({ code }) => console.log(code.length),
});
const stop: () => void = client.onState(({ state }: Status) => state === "connected");
try {
  const { id }: { id: string } = await client.publish("news", { text: "hi" }, { event: "comment" });
} catch (error) {
  if (error instanceof TailraceError) console.log(error.detail.length, error.retryAfter ?? error.mayBeStored);
}
const posted = await client.publish<Stored | Held>("news", { text: "hi" });
if (!posted.held) await client.retract("news", (await client.edit("news", posted.id, { text: "ho" })).target);
const { edited, data } = await client.message<{ text: string }>("news", "1-1");
console.log(edited?.length, data.text, (await client.counts(["news"])).news.toFixed());
if (await client.signal("news", "typing")) console.log((await client.presence("news")).count.toFixed());
client.setToken(async () => "jwt");
client.setToken(null);
subscription.unsubscribe();
client.close();

// @ts-expect-error
posted.id.length;
// @ts-expect-error
new Tailrace({ transports: ["pigeon"] });
// @ts-expect-error
client.subscribe("news", { onMessage: ({ data }) => data.text });
"""

# TypeScript's errors of syntax, and for a name that is unknown, not exported or declared twice.
NAME_ERRORS = r".*error TS(?:1\d{3}|2300|2304|2305|2307|2393|2451|2459|2552|5\d{3}|6053):.*"

EXPORTS = """
import * as module from "tailrace";
console.log(JSON.stringify([Object.keys(module), Object.getOwnPropertyNames(module.Tailrace.prototype)]));
"""


def test_the_package_installs_and_its_declarations_fit(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    npm, node = require("npm"), require("node")
    (tmp_path / "package.json").write_text('{"type": "module", "private": true}')
    archive = tmp_path / run(npm, "pack", "--silent", str(SOURCE)).strip()
    assert archive.name == f"tailrace-{version('tailrace')}.tgz"
    with tarfile.open(archive) as packed:
        names = {name.removeprefix("package/") for name in packed.getnames()}
    modules = {f"modules/{file.name}" for file in (SOURCE / "modules").iterdir()}
    assert names == {"client.js", "client.d.ts", "package.json", "README.md", "LICENSE", *modules}

    run(
        npm,
        "install",
        "--no-package-lock",
        "--no-audit",
        "--no-fund",
        "--prefer-offline",
        archive,
        "typescript@5",
    )
    (tmp_path / "usage.ts").write_text(USAGE)
    flags = ["--strict", "--noEmit", "--module", "nodenext", "--target", "es2022"]
    run(node, "node_modules/typescript/bin/tsc", *flags, "usage.ts")

    # The joined file has one scope, which would hide that a module lacks an import.
    (tmp_path / "joined.js").write_bytes(bundle())
    sources = ["joined.js", "node_modules/tailrace/client.js"]
    command = [node, "node_modules/typescript/bin/tsc", "--allowJs", "--checkJs", *flags[1:], *sources]
    checked = subprocess.run(
        [*command, "--maxNodeModuleJsDepth", "9"], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.findall(NAME_ERRORS, checked.stdout) == []

    exports, methods = json.loads(run(node, "--input-type=module", "--eval", EXPORTS))
    assert exports == ["Tailrace", "TailraceError"]
    declared = (SOURCE / "client.d.ts").read_text().partition("export class Tailrace {")[2]
    assert [
        name for name in methods if f"\n  {name}(" not in declared and f"\n  {name}<" not in declared
    ] == []


@pytest.fixture(scope="module")
def stack(shared_stack):
    return shared_stack()


@pytest.mark.anyio
@on_each_transport
async def test_the_modules_behave_as_the_file_that_an_edge_serves(stack, open_tab, kind):
    outcomes = []
    for script in ("/source/client.js", f"{stack.edge.url}/v1/client.js"):
        channel, tab = unique("guest"), await open_tab()
        exports = await tab.run(
            """async ([script, options]) => {
              const module = await import(script);
              window.client = new module.Tailrace(options);
              return [Object.keys(module), Object.getOwnPropertyNames(module.Tailrace.prototype)];
            }""",
            [script, {"url": stack.edge.url, "transports": [kind]}],
        )
        await stack.publish(channel, ["published"])
        await tab.follow(channel, "unruled", after="0")
        await tab.post(channel, "posted")
        page = await tab.run("(channel) => client.history(channel)", channel)
        assert (
            await tab.data(channel, 2)
            == [each["data"] for each in page["messages"]]
            == ["published", "posted"]
        )
        outcomes.append((exports, await tab.events("unruled", 1), await tab.post("unruled", 1)))
    assert outcomes[0] == outcomes[1]
