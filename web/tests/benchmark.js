// Times the plots of a result of 100,000 rows: from opening the address until every chart is on the screen.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { WALK, charts, folder, launch, serve, visit } from "./harness.js";

const [ROWS, RUNS] = [100_000, 7];

const [browser, server] = await Promise.all([launch(), serve()]);
const common = { model: WALK, params: { step: 0.1 }, seed: 1 };
const simulation = await server.submit({ task: "simulate", ...common, steps: ROWS });
const data = { y: simulation.result?.simulated?.y[0] };
const { id } = await server.submit({ task: "filter", ...common, data, particles: 256, predicted: true });
const [file, html] = [join(folder, "plots.html"), await (await fetch(`${server.url}/v1/jobs/${id}/plots.html`)).text()];
writeFileSync(file, html);

const addresses = {
  "the page": `${server.url}/#/jobs/${id}`,
  [`a file of ${(html.length / 1e6).toFixed(0)} MB`]: pathToFileURL(file).href,
};
for (const [name, address] of Object.entries(addresses)) {
  const seconds = [];
  for (let run = 0; run < RUNS; run++) {
    const milliseconds = await visit(browser, address, async (page) => {
      await charts(page);
      // The second frame starts only when the first has been painted.
      return page.evaluate(async () => {
        for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
        return performance.now();
      });
    });
    seconds.push(milliseconds / 1000);
  }
  seconds.sort((first, second) => first - second);
  console.log(
    `${ROWS} rows in ${name}: median ${seconds[RUNS >> 1].toFixed(2)} s, worst of ${RUNS} ${seconds[RUNS - 1].toFixed(2)} s`,
  );
}
server.stop();
await browser.close();
