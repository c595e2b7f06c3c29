// The page in examples/playground, in the Chromium that is on the path.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { test } from "node:test";

import { chromium } from "playwright-core";

const ROOT = new URL("../../..", import.meta.url);
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

test("a visitor sees results, the graph, and errors in place", async (context) => {
  const server = createServer(({ url }, response) => {
    readFile(new URL(`.${url}`, ROOT)).then(
      (bytes) => response.setHeader("content-type", TYPES[extname(url)]).end(bytes),
      () => response.writeHead(404).end(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close());
  const executablePath = execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath });
  context.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/examples/playground/index.html`);
  const shows = (text) => page.locator("#output", { hasText: text }).waitFor();

  await shows("out0: float64[] = 1.41421");
  await page.waitForFunction("document.querySelector('#graph').naturalWidth > 100");
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });

  await page.fill("#source", "def main(a):\n    print('<b>😀</b>', nope)\n");
  await shows("unknown name `nope`");
  assert.deepEqual(await page.locator("#marks mark").allTextContents(), ["nope"]);
  assert.equal(await page.locator("b").count(), 0);

  await page.fill("#source", "def main(a):\n    while a > 0:\n        a += 1\n    return a\n");
  await shows("time limit");
  await page.fill("#inputs", '{"a": -7}');
  await shows("out: float64[] = -7");
  assert.equal(await page.locator("#marks mark").count(), 0);
});
