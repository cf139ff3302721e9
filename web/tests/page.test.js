// The page, used as people use it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { WALK, charts, drop, launch, pixels, serve, visit } from "./harness.js";

/** @typedef {import("./harness.js").Page} Page */

const [browser, server] = await Promise.all([launch(), serve()]);
after(() => Promise.all([browser.close(), server.stop()]));

const HTML = `<img src=x onerror="document.title='run'"></script><b>`;

/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const field = (page, name) => page.getByLabel(name, { exact: true });
/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @type {(page: Page, status: string) => Promise<void>} */
const awaitStatus = (page, status) => page.locator(`.status.${status}`).waitFor();

/**
 * @param {Page} page
 * @param {string} name
 */
async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, `Download ${name}`)]);
  return readFileSync(await file.path(), "utf8");
}

test("a newcomer runs an example, then a model on a workbook, and takes the result away", () =>
  visit(browser, server.url, async (page) => {
    await press(page, "Run");
    await awaitStatus(page, "succeeded");
    assert.deepEqual(await charts(page), [
      "y",
      "x",
      "PIT of y",
      "Effective sample size (ESS)",
      "Log-likelihood of each row",
    ]);
    assert.ok((await pixels(page, "x", "filtered")) > 10_000);

    await page.getByRole("link", { name: "New job" }).click();
    await field(page, "Model").fill(WALK);
    await field(page, "step").fill("0.4");
    await drop(page, "gauge.xlsx", readFileSync(new URL("gauge.xlsx", import.meta.url)));
    await field(page, "column for time").selectOption("Date");
    await page.getByText("60 rows, from time 2024-01-01 to 2024-02-29").waitFor();
    await press(page, "Run");
    await awaitStatus(page, "succeeded");

    // The address alone brings it back.
    await page.reload();
    assert.deepEqual((await charts(page)).slice(0, 2), ["y", "level"]);
    assert.ok((await pixels(page, "y", "predicted")) > 5000);
    assert.ok((await pixels(page, "level", "text")) > 300, "the data is drawn with the state that it measures");
    const result = JSON.parse(await download(page, "result.json"));
    assert.equal(await page.locator("dd").first().textContent(), result.log_likelihood.toFixed(3));
    assert.equal((await download(page, "result.csv")).trim().split("\n").length, 61);
    assert.match(await download(page, "plots.html"), /^<!doctype html>[^]*2024-02-29/);

    await page.getByText("The same job with curl").click();
    const again = execFileSync("sh", ["-c", await page.locator(".command").innerText()], { stdio: "pipe" });
    assert.deepEqual(JSON.parse(again.toString()).result.filtered, result.filtered);

    const address = page.url();
    await page.getByRole("link", { name: "Jobs" }).click();
    await page.locator("tbody a").nth(1).click();
    assert.equal(page.url(), address);
  }));

test("every example loads as a job that the server takes", () =>
  visit(browser, server.url, async (page) => {
    /** @type {Example[]} */
    const examples = await (await fetch(`${server.url}/v1/examples`)).json();
    assert.ok(examples.length >= 4);
    await page.getByText("750 rows").waitFor();
    for (const { name, notes } of examples) {
      await field(page, "example").selectOption(name);
      await page.getByText(notes.replaceAll("`", "")).waitFor();
      const answer = page.waitForResponse(/v1\/jobs$/);
      await press(page, "Run");
      const reply = await (await answer).json();
      assert.ok(reply.id, `${name}: ${reply.error?.message}`);
      await fetch(`${server.url}/v1/jobs/${reply.id}/cancel`, { method: "POST" });
      await page.getByText(reply.id, { exact: true }).waitFor();
      await page.goBack();
    }
  }));

test("errors name their cause, and those of the model are marked at their line", () =>
  visit(browser, server.url, async (page) => {
    const alert = (/** @type {RegExp} */ text) => page.getByRole("alert").getByText(text).waitFor();
    await field(page, "Model").fill(WALK.replace("normal(level, step)", "normal(levle, step)"));
    await alert(/line 5[^]*did you mean `level`/);
    assert.match(await page.locator(".line.wrong").innerText(), /^transition/);
    assert.equal(await field(page, "Model").getAttribute("aria-invalid"), "true");

    await field(page, "Model").fill(WALK);
    await drop(page, "y.csv", "y\n1\ntwo\n");
    await alert(/line 3, column `y`/);
    assert.equal(await page.locator(".line.wrong").count(), 0, "a line of the data is no line of the model");

    await drop(page, "y.csv", "y\n1\n2\n");
    await press(page, "Run");
    await alert(/`step` has no value/);

    // This one shows only when it runs.
    await field(page, "step").fill("-1");
    await press(page, "Run");
    await awaitStatus(page, "failed");
    assert.match(await page.locator(".line.wrong").innerText(), /^transition/);
    await press(page, "Edit as a new job");
    assert.equal(await field(page, "step").inputValue(), "-1");
  }));

test("pooled draws of a resumed fit cover the rows and inputs of every earlier job", async () => {
  const model = `param step ~ halfnormal(1)
input gain
input drift: step
input bias
state level
obs y
initial { level ~ normal(0, 1) }
transition { substep(1) { level ~ normal(level + drift * dt, step * sqrt(dt)) } }
observation { y ~ normal(gain * level + bias, 0.5) }`;
  const common = { model, columns: { time: "Day", y: "Height" } };
  const fit = { ...common, task: "fit", checkpoint: true, particles: 32, parameter_particles: 100, seed: 1 };
  const inputs = { time: ["2023-12-01", "2024-01-04", "2024-02-01"], drift: [0, 1, null], bias: [0, null, 2] };
  const first = await server.submit({ ...fit, data: "Day;Height;gain\n2024-01-01;0,5;1\n", inputs });
  const second = await server.submit({ ...fit, resume: first.id, data: "Day,Height,gain\n2024-01-03,NA,2\n" });
  const lastRows = { Day: ["2024-01-05", "2024-01-06"], Height: [2.5, 3], gain: [1, 0.5] };
  const third = await server.submit({ ...fit, resume: second.id, data: lastRows });
  await fetch(`${server.url}/v1/jobs/${first.id}`, { method: "DELETE" });

  const Day = ["2024-01-01", "2024-01-03", ...lastRows.Day];
  const data = { Day, Height: [0.5, null, ...lastRows.Height], gain: [1, 2, ...lastRows.gain] };
  const pooled = { ...common, task: "filter", method: "kalman", parameter_draws: third.result?.draws };
  const expected = await server.submit({ ...pooled, data, inputs, t0: "2023-12-31" });

  await visit(browser, `${server.url}/#/jobs/${third.id}`, async (page) => {
    await press(page, "Use these draws");
    await page.getByText("4 rows, from time 2024-01-01 to 2024-01-06").waitFor();
    await field(page, "method").selectOption("kalman");
    await press(page, "Run");
    await awaitStatus(page, "succeeded");
    const result = JSON.parse(await download(page, "result.json"));
    assert.equal(typeof result.log_likelihood, "number");
    assert.equal(result.log_likelihood, expected.result?.log_likelihood);
  });
});

test("an edited job chooses its precision again, unless that was f64", async () => {
  const job = { task: "filter", model: WALK, data: { y: [1, 2] }, params: { step: 1 }, particles: 100 };
  const single = await server.submit(job);
  assert.equal(single.result?.run?.precision, "f32");
  await visit(browser, `${server.url}/#/jobs/${single.id}`, async (page) => {
    await press(page, "Edit as a new job");
    // Steps of 1 vanish beside 1e9 in f32.
    await field(page, "Model").fill(
      WALK.replace("normal(0, 1)", "normal(1e9, 1)").replace("level, 0.5", "level - 1e9, 1"),
    );
    await press(page, "Run");
    await awaitStatus(page, "succeeded");
    assert.equal(JSON.parse(await download(page, "result.json")).run.precision, "f64");
  });

  const double = await server.submit({ ...job, precision: "f64" });
  await visit(browser, `${server.url}/#/jobs/${double.id}`, async (page) => {
    await press(page, "Edit as a new job");
    await page.getByText("2 rows").waitFor();
    assert.equal(await field(page, "precision").inputValue(), "f64");
  });
});

test("a calendar time_step fills absent months and dates the forecast", () =>
  visit(browser, server.url, async (page) => {
    await field(page, "Model").fill(WALK);
    await field(page, "step").fill("1");
    await drop(page, "months.csv", "time,y\n2023-11,1\n2023-12,2\n2024-02,3\n");
    await page.getByRole("alert").getByText('`time_step` to "month"').waitFor();
    await field(page, "task").selectOption("forecast");
    await field(page, "horizon").fill("2");
    await page.locator("details", { hasText: "More settings" }).evaluate((details) => details.setAttribute("open", ""));
    await field(page, "time_step").fill("month");
    await page.getByText("4 rows, from time 2023-11-01 to 2024-02-01").waitFor();
    await press(page, "Run");
    await awaitStatus(page, "succeeded");
    assert.deepEqual(JSON.parse(await download(page, "result.json")).dates, ["2024-03-01", "2024-04-01"]);
  }));

test("the form reads compressed files, JSON records and a time column with no header", () =>
  visit(browser, server.url, async (page) => {
    await field(page, "Model").fill(WALK);
    await page.getByText("States: level").waitFor();
    await drop(page, "records.json", '[{"time": 4, "y": 1}, {"time": 5}, {"time": 6, "y": 2}]');
    await page.getByText("3 rows, from time 4 to 6").waitFor();
    await drop(page, "frame.csv.gz", gzipSync(",y\n2024-01-01,1\n2024-01-02,2\n"));
    await field(page, "column for time").selectOption("(unnamed)");
    await page.getByText("2 rows, from time 2024-01-01 to 2024-01-02").waitFor();

    await page.locator("details", { hasText: "More settings" }).evaluate((details) => details.setAttribute("open", ""));
    const conversion = page.waitForRequest(/v1\/convert\?column=step$/);
    const picker = page.locator(".drop", { hasText: "Choose parameter_draws" }).locator("input");
    await picker.setInputFiles({ name: "draws.dat", mimeType: "text/plain", buffer: Buffer.from("step\n1\n2\n") });
    await press(page, "Run");
    await conversion;
    await awaitStatus(page, "succeeded");
  }));

test("a long job shows its progress, and is cancelled", () =>
  visit(browser, server.url, async (page) => {
    await field(page, "particles").fill("4e6");
    await press(page, "Run");
    await page.getByText(/%, row \d+/).waitFor();
    await press(page, "Cancel");
    await awaitStatus(page, "cancelled");
    const record = await (await fetch(page.url().replace("#", "v1"))).json();
    assert.equal(record.status, "cancelled");

    page.once("dialog", (dialog) => dialog.accept());
    await press(page, "Delete");
    await page.locator("tbody").waitFor();
    assert.equal(await page.locator(`a[title="${record.id}"]`).count(), 0);
  }));

test("HTML in a model, a file's name, a header and an error stays text", () =>
  visit(browser, server.url, async (page) => {
    const assertInert = async () => {
      assert.equal(await page.locator("main :is(img, b, script)").count(), 0);
      assert.notEqual(await page.title(), "run");
    };
    await page.getByText("750 rows").waitFor();
    await drop(page, `${HTML}.ssm`, `# ${HTML}\n${WALK}\n${HTML}`);
    await page.getByRole("alert").getByText(HTML).waitFor();
    await assertInert();

    await field(page, "Model").fill(`# ${HTML}\n${WALK}`);
    await field(page, "step").fill("1");
    await drop(page, `${HTML}.csv`, `n,"${HTML.replaceAll('"', '""')}"\n1,0.5\n2,0.7\n`);
    await page.getByText(`${HTML}.csv`).waitFor();
    await field(page, "column for y").selectOption(HTML);
    await page.getByText("2 rows").waitFor();
    await assertInert();

    await press(page, "Run");
    await awaitStatus(page, "succeeded");
    assert.equal(await page.locator(".comment").textContent(), `# ${HTML}`);
    await assertInert();
  }));

test("the keyboard alone, on a narrow screen, gives the token and fits a model", async (context) => {
  const guarded = await serve("a-token");
  context.after(guarded.stop);
  /** @param {Page} page */
  async function act(page) {
    const fits = async () => assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    /** @param {import("playwright-core").Locator} target */
    const tabTo = async (target) => {
      for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
        assert.ok(presses < 60, "Tab does not reach it");
        await page.keyboard.press("Tab");
      }
    };
    /** @param {string} token */
    const give = async (token) => {
      await page.locator("dialog[open] input:focus").waitFor();
      await page.keyboard.type(`${token}\n`);
    };
    await give("wrong");
    await page.getByText("The server refused that token").waitFor();
    await give("a-token");

    await page.getByText("750 rows").waitFor();
    await tabTo(field(page, "example"));
    await page.keyboard.type("An outb");
    await page.getByText("14 rows").waitFor();
    await tabTo(field(page, "particles"));
    await page.keyboard.type("64");
    await fits();
    await page.keyboard.press("Control+Enter");
    await awaitStatus(page, "succeeded");
    const names = await charts(page);
    for (const name of ["beta", "gamma against beta", "in_bed", "Rt", "Log-evidence so far"])
      assert.ok(names.includes(name), name);
    await fits();
    assert.match((await page.locator(".command").textContent()) ?? "", /Bearer \$MOTES_TOKEN/);

    // One chart zooms, and the others follow.
    const picture = () =>
      page
        .getByLabel("Chart of Rt")
        .locator("canvas")
        .evaluate((/** @type {HTMLCanvasElement} */ canvas) => canvas.toDataURL());
    const whole = await picture();
    await tabTo(page.getByLabel("Chart of in_bed"));
    await page.keyboard.press("+");
    assert.ok((await picture()) !== whole);
    await page.keyboard.press("0");
    assert.ok((await picture()) === whole);

    await page.getByRole("button", { name: "Use these draws" }).press("Enter");
    await page.getByText("parameter_draws.json").waitFor();
    await field(page, "particles").pressSequentially("16\n");
    await awaitStatus(page, "succeeded");
    assert.ok((await charts(page)).includes("PIT of in_bed"));
  }
  await visit(browser, guarded.url, act, { viewport: { width: 360, height: 740 } });
});

test("the benchmark plots rates until it is stopped", () =>
  visit(browser, server.url, async (page) => {
    await field(page, "Model").fill(WALK);
    await field(page, "step").fill("1");
    await drop(page, "y.csv", "y\n1\n2\n");
    await page.getByRole("link", { name: "Benchmark" }).click();
    await press(page, "Measure");
    await page.getByRole("rowheader", { name: "1024" }).first().waitFor();
    await press(page, "Stop");
    await page.getByText("Stopped.").waitFor();
    await charts(page);
    assert.ok((await pixels(page, "One filter", "filtered")) > 50);
  }));
