"""The browser client as an npm package: packed, installed, imported and type-checked."""

import json
import subprocess
import tarfile
from importlib.metadata import version
from importlib.resources import files

import pytest

from tests.support import require

pytestmark = pytest.mark.browser

USAGE = """
import { Tailrace, TailraceError, type Status } from "tailrace";

const client = new Tailrace({ url: ["https://a.example"], token: async () => "jwt", transports: ["sse"] });
const page = await client.history<{ text: string }>("news", { limit: 20 });
const subscription = client.subscribe<{ text: string }>("news", {
  after: page.cursor,
  onMessage: ({ data, sender }) => console.log(data.text.length, sender?.length),
  onRetracted: ({ target }) => console.log(target.length),
  onGap: ({ missed }) => console.log(missed ?? 0),
  onError: ({ code }) => console.log(code.length),
});
const stop: () => void = client.onState(({ state }: Status) => state === "connected");
try {
  const { id }: { id: string } = await client.publish("news", { text: "hi" }, { event: "comment" });
} catch (error) {
  if (error instanceof TailraceError) console.log(error.detail.length, error.retryAfter ?? error.mayBeStored);
}
client.setToken(async () => "jwt");
client.setToken(null);
subscription.unsubscribe();
client.close();

// @ts-expect-error
new Tailrace({ transports: ["pigeon"] });
// @ts-expect-error
client.subscribe("news", { onMessage: ({ data }) => data.text });
"""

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
    folder = files("tailrace_edge") / "browser"
    (tmp_path / "package.json").write_text('{"type": "module", "private": true}')
    archive = tmp_path / run(npm, "pack", "--silent", str(folder)).strip()
    assert archive.name == f"tailrace-{version('tailrace')}.tgz"
    with tarfile.open(archive) as packed:
        names = {name.removeprefix("package/") for name in packed.getnames()}
    assert names == {"client.js", "client.d.ts", "package.json", "README.md", "LICENSE"}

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

    exports, methods = json.loads(run(node, "--input-type=module", "--eval", EXPORTS))
    assert exports == ["Tailrace", "TailraceError"]
    declared = (folder / "client.d.ts").read_text().partition("export class Tailrace {")[2]
    assert [
        name for name in methods if f"\n  {name}(" not in declared and f"\n  {name}<" not in declared
    ] == []
