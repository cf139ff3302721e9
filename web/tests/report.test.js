// The file that `--plot` and `motes plot` write, opened from the disk.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { WALK, charts, folder, launch, motes, pixels, visit } from "./harness.js";

const browser = await launch();
after(() => browser.close());

/** @type {(name: string, text: string) => void} */
const write = (name, text) => writeFileSync(join(folder, name), text);
write("walk.ssm", WALK);
write("y.csv", `y\n${Array.from({ length: 40 }, (_, row) => (row === 7 ? "NA" : 3 * Math.sin(row / 6))).join("\n")}\n`);

/**
 * @param {string} call the words of a command, which end with the flag that names the file
 * @param {(page: import("./harness.js").Page, names: (string | undefined)[]) => Promise<void>} check
 */
async function plotted(call, check) {
  await motes(...call.split(" "), "out.html");
  await visit(browser, pathToFileURL(join(folder, "out.html")).href, async (page) => check(page, await charts(page)));
}

test("a filter's file has the data in its bands, and its legend hides a layer", () =>
  plotted("filter walk.ssm y.csv --set step=0.5 --predicted --plot", async (page, names) => {
    assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), "filter: walk.ssm, y.csv");
    assert.deepEqual(names.slice(0, 4), ["y", "level", "PIT of y", "Effective sample size (ESS)"]);
    assert.ok((await pixels(page, "y", "text")) > 300);
    assert.ok((await pixels(page, "y", "predicted")) > 5000);
    assert.ok((await pixels(page, "PIT of y", "bars")) > 5000);
    await page.locator(".u-over").first().hover();
    await page.getByText(/^at 2[01]$/).waitFor();
    assert.match(await page.locator(".u-value").nth(1).innerText(), /^\S+ \(\S+ to \S+\)$/);
    await page.getByRole("button", { name: "predicted median, 5% to 95%" }).press("Enter");
    assert.equal(await pixels(page, "y", "predicted"), 0);
  }));

test("chains have histograms, pairs and traces, by element", () => {
  write("two.ssm", WALK.replace("param step", "param step[2]").replace("step)", "step[0])").replace("0.5", "step[1]"));
  return plotted(
    "fit two.ssm y.csv --method pmmh --draws 400 --burn-in 50 --particles 64 --plot",
    async (page, names) => {
      assert.deepEqual(names, ["step[0]", "step[1]", "step[1] against step[0]", "step[0]", "step[1]", "y"]);
      assert.ok((await pixels(page, "step[1] against step[0]", "filtered")) > 20);
      assert.match(await page.locator("thead").innerText(), /R-hat/);
    },
  );
});

test("simulated paths, a batch and the benchmark are drawn", async () => {
  await plotted("simulate walk.ssm --set step=1 --steps 30 --paths 50 --plot", async (page, names) => {
    assert.deepEqual(names, ["y", "level"]);
    await page.getByRole("button", { name: "30 of 50 paths" }).last().click();
    assert.equal(await pixels(page, "level", "paths"), 0);
    assert.ok((await pixels(page, "y", "paths")) > 1000);
  });
  write("grid.csv", "step\n-1\n0.5\n5\n");
  await plotted("likelihood walk.ssm y.csv --batch grid.csv --plot", async (page) => {
    assert.match(await page.locator("dd").first().innerText(), /at index 1$/);
    assert.match(await page.locator(".warning").innerText(), /1 of 3 parameter vectors failed/);
  });
  write("job.json", JSON.stringify({ task: "filter", model: WALK, data: { y: [1, 2] }, params: { step: 1 } }));
  await plotted("bench job.json --particles 256,1024 --filters 1 --plot", async (page, names) => {
    assert.deepEqual(names, ["One filter"]);
    assert.ok((await pixels(page, "One filter", "filtered")) > 50);
  });
});

test("a forecast follows the data, and a series with one quantile has a band of its sd", () =>
  plotted("forecast walk.ssm y.csv --set step=0.5 --horizon 4 --quantiles 0.5 --plot", async (page, names) => {
    assert.deepEqual(names, ["y", "level"]);
    await page.getByRole("button", { name: "forecast median, ±2 sd" }).first().waitFor();
    const [besideData, alone] = [await pixels(page, "y", "forecast"), await pixels(page, "level", "forecast")];
    assert.ok(besideData > 1000 && besideData < alone / 10, `${besideData} and ${alone} pixels`);
  }));

test("a smoother has its band and paths, and a profile its estimates and searches", async () => {
  await plotted("smooth walk.ssm y.csv --set step=0.5 --particles 500 --paths 3 --plot", async (page, names) => {
    assert.deepEqual(names, ["y", "level", "Distinct particles on the paths"]);
    assert.ok((await pixels(page, "level", "smoothed")) > 5000);
    await page.getByRole("button", { name: "3 paths" }).waitFor();
  });
  write("noisy.ssm", `param noise\n${WALK.replace("0.5", "noise")}`);
  write("noises.csv", "noise\n0.25\n2\n");
  const search = "--method if2 --batch noises.csv --iterations 5 --particles 100";
  await plotted(`fit noisy.ssm y.csv ${search} --plot`, async (page, names) => {
    assert.deepEqual(names, ["step", "log_likelihood", "Log-likelihood", "y"]);
    assert.deepEqual(
      await page
        .getByRole("rowheader")
        .allTextContents()
        .then((all) => all.slice(0, 2)),
      ["0", "1"],
    );
    assert.ok((await pixels(page, "step", "filtered")) > 100);
  });
});

test("a saved result is drawn with any table, and HTML in either stays text", async () => {
  const html = "</script><!--<img/src=x>";
  const saved = JSON.parse(await motes("filter", "walk.ssm", "y.csv", "--set", "step=1", "--json"));
  write("saved.json", JSON.stringify({ ...saved, warnings: [html], filtered: { [html]: saved.filtered.level } }));
  write("table.csv", `note,time,<b>y\nfirst,1,0.5\nsecond,1,0.7\nthird,3,\n`);
  await plotted(`plot saved.json --data table.csv --title ${html} --output`, async (page, names) => {
    assert.deepEqual(names.slice(0, 2), ["<b>y", html]);
    assert.deepEqual(await page.locator("h1, .warning").allTextContents(), [html, html]);
    assert.equal(await page.locator("img, b").count(), 0);
    assert.ok((await pixels(page, "<b>y", "text")) > 20, "both values at time 1 have a dot");
  });
});
