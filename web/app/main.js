// Shows the view that the address names.

import { fill, h } from "../plots/dom.js";
import { showBenchmark } from "./benchmark.js";
import { loadCatalogue } from "./catalogue.js";
import { jobForm } from "./form.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { notice } from "./notice.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leaving = new AbortController();
/** @type {ReturnType<typeof jobForm> | undefined} There is one form, which keeps its state while other views show. */
let builtForm;

function form() {
  builtForm ??= loadCatalogue().then(jobForm);
  builtForm.catch(() => (builtForm = undefined));
  return builtForm;
}

/** @param {Job} job */
async function edit(job) {
  await (await form()).load(job);
  location.hash = "#/";
}

/**
 * @param {string} address
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 */
async function show(address, view, signal) {
  const [job, list] = [/^#\/jobs\/(\w+)$/.exec(address), /^#\/jobs(?:\?before=(\w+))?$/.exec(address)];
  if (job) return showJob(job[1], view, signal, edit);
  if (list) return showJobs(list[1], view, signal);
  if (address !== "#/" && address !== "#/benchmark") throw new Error("there is nothing at this address");
  const { element, draft } = await form();
  signal.throwIfAborted();
  return address === "#/" ? fill(view, element) : showBenchmark(view, signal, draft);
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  // Each visit has an element of its own, so a late answer to an earlier one shows nowhere.
  const [address, view] = [location.hash || "#/", h("div", { tabIndex: -1, className: "view" })];
  document.title = "motes";
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.getAttribute("href") === /^#\/\w*/.exec(address)?.[0];
    link.ariaCurrent = isCurrent ? "page" : null;
    if (isCurrent) document.title = `${link.textContent} · motes`;
  }
  fill(main, view);
  show(address, view, leaving.signal).catch((error) => {
    const trouble = notice();
    trouble.show(error);
    view.prepend(trouble.element);
  });
  return view;
}

addEventListener("hashchange", () => {
  route().focus({ preventScroll: true });
  scrollTo(0, 0);
});
route();
