// A server of the release build, and headless Chromium on its page.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const BINARY = process.env.MOTES_BINARY ?? fileURLToPath(new URL("../../target/release/motes", import.meta.url));

export const folder = mkdtempSync(join(tmpdir(), "motes-page-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

export const WALK = `param step ~ halfnormal(1)
state level
obs y
initial { level ~ normal(0, 1) }
transition { level ~ normal(level, step) }
observation { y ~ normal(level, 0.5) }`;

/**
 * Runs the binary in `folder`, and gives what it prints.
 * @param {string[]} words
 */
export async function motes(...words) {
  return (await promisify(execFile)(BINARY, words, { cwd: folder, maxBuffer: 1 << 28 })).stdout;
}

/** @param {string} [token] */
export async function serve(token) {
  const words = [
    "serve",
    "--listen=127.0.0.1:0",
    "--log-level=error",
    "--data-dir",
    mkdtempSync(join(folder, "jobs-")),
  ];
  const child = spawn(BINARY, words, {
    env: { ...process.env, MOTES_TOKEN: token },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const stop = () => child.kill("SIGKILL");
  process.on("exit", stop);
  const died = once(child, "exit").then(() => ["the server has ended"]);
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), died]);
  const url = /http:\S+/.exec(line)?.[0] ?? assert.fail(line);
  /**
   * @param {Job} job
   * @returns {Promise<JobRecord>}
   */
  async function submit(job, wait = 120) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(job) };
    const reply = await (await fetch(`${url}/v1/jobs?wait=${wait}`, options)).json();
    assert.ok(reply.id, JSON.stringify(reply));
    return reply;
  }
  return { url, stop, submit };
}

export function launch() {
  const places = (process.env.PATH ?? "").split(delimiter);
  const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    places.map((place) => join(place, name)),
  );
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert.ok(executablePath, "there is no chromium on the PATH; install it, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Does `act` in a new tab. It fails if a script does, if the page breaks its own policy, or if it asks for anything
 * that is not the server's or the file's own.
 * @template T
 * @param {import("playwright-core").Browser} browser
 * @param {string} address
 * @param {(page: Page) => Promise<T>} act
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function visit(browser, address, act, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  /** @type {string[]} */
  const faults = [];
  const home = address.startsWith("file:") ? address : new URL(address).origin;
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("request", (request) => request.url().replace("blob:", "").startsWith(home) || faults.push(request.url()));
  page.on("console", (line) => {
    // The browser logs each refusal by the server, which the page is meant to meet.
    if (line.type() === "error" && !/status of 4(01|22)/.test(line.text())) faults.push(line.text());
  });
  try {
    await page.goto(address);
    return await act(page);
  } finally {
    await page.close();
    assert.deepEqual(faults, []);
  }
}

/**
 * Drops a file on the page, as from a file manager.
 * @param {Page} page
 * @param {string} name
 * @param {string | Buffer} content
 */
export async function drop(page, name, content) {
  const dataTransfer = await page.evaluateHandle(
    ({ name, bytes }) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    { name, bytes: [...Buffer.from(content)] },
  );
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

/**
 * Waits until every chart is drawn, and gives their names.
 * @param {Page} page
 */
export async function charts(page) {
  await page.waitForFunction(() => document.querySelector(".chart") && !document.querySelector(".chart:empty"));
  return page.locator(".chart").evaluateAll((all) => all.map((chart) => chart.ariaLabel?.replace("Chart of ", "")));
}

/**
 * How many pixels of a chart have a layer's colour, however faint.
 * @param {Page} page
 * @param {string} name
 * @param {string} colour as `plots.css` names it
 */
export function pixels(page, name, colour) {
  const canvas = page
    .getByRole("group", { name: `Chart of ${name}`, exact: true })
    .first()
    .locator("canvas");
  return canvas.evaluate((/** @type {HTMLCanvasElement} */ canvas, colour) => {
    const hex = getComputedStyle(canvas).getPropertyValue(`--${colour}`);
    const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
      if (data[at + 3] > 30 && wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 8)) count++;
    }
    return count;
  }, colour);
}
