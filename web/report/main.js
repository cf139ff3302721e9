// Draws the result that `src/web/report.rs` wrote into this file.

import { h } from "../plots/dom.js";
import { resultView } from "../plots/result.js";
import { sweepsView } from "../plots/sweeps.js";

const written = JSON.parse(document.getElementById("content")?.textContent ?? "");
document.title = `${written.title} · motes`;
const view = written.result.sweeps ? sweepsView(written.result) : resultView(written.result, written.observed);
document.body.append(h("main", {}, h("h1", {}, written.title), view));
