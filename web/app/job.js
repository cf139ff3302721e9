// The view of one job: its progress, and then its result or its error.

import { fill, h } from "../plots/dom.js";
import { short } from "../plots/format.js";
import { resultView } from "../plots/result.js";
import { Refusal, follow, get, post, request } from "./api.js";
import { curlCommand } from "./curl.js";
import { lineOf, listing } from "./editor.js";
import { actionButton, notice } from "./notice.js";

/**
 * Through a request of our own, since a plain link would not carry the token.
 * @param {string} name
 * @param {Blob} content
 */
function save(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {JobRecord["status"]} status */
export function statusBadge(status) {
  return h("span", { className: `status ${status}` }, status);
}

/** @param {JobRecord} record */
function progressText({ status, progress }) {
  if (status === "queued" || !progress) return status === "queued" ? "Waiting for its turn" : "Starting";
  const { fraction, row, ess, moves } = progress;
  const parts = [
    `${Math.floor(100 * fraction)}%`,
    row && `row ${row}`,
    ess && `ESS ${short(ess, 1)}`,
    moves && `${moves} moves`,
  ];
  return parts.filter(Boolean).join(", ");
}

/**
 * @param {string} id
 * @param {string} text the job as JSON
 */
function curlDetails(id, text) {
  const { command, needsFile } = curlCommand(text, `${id}-job.json`);
  const shown = h("pre", { className: "command", tabIndex: 0 }, command);
  const copy = h("button", { type: "button" }, "Copy");
  copy.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(shown);
    // Plain HTTP to another machine has no clipboard.
    const isCopied = await navigator.clipboard?.writeText(command).then(
      () => true,
      () => false,
    );
    copy.textContent = isCopied ? "Copied" : "Selected: press Ctrl+C";
  });
  const note = needsFile && h("p", { className: "note" }, "Download job.json first.");
  return h("details", {}, h("summary", {}, "The same job with curl"), note, shown, copy);
}

/**
 * Returns `job` without `precision` = f32, which `auto` may have chosen for a model or data that is about to change.
 * @param {Job} job
 * @returns {Job}
 */
function resetSinglePrecision(job) {
  return job.precision === "f32" ? { ...job, precision: undefined } : job;
}

/**
 * Returns a filter that pools the `draws` of the fit `job` over all the rows that they were fitted to.
 * @param {string} id
 * @param {Job} job
 * @param {Result["draws"]} draws
 * @returns {Promise<Job>}
 */
async function buildPooledFilter(id, job, draws) {
  const { model, data, inputs, constants, columns, params, t0, time_step } = job;
  // A resumed job holds only its new rows.
  const tables = job.resume ? await get(`v1/jobs/${id}/tables`) : { data, inputs, columns, t0 };
  return { task: "filter", model, ...tables, constants, params, time_step, predicted: true, parameter_draws: draws };
}

/**
 * @param {string} id
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 * @param {(job: Job) => Promise<unknown>} edit opens a job in the form
 */
export async function showJob(id, main, signal, edit) {
  const [path, trouble] = [`v1/jobs/${id}`, notice()];
  const text = await (await request(`${path}/job.json`, { signal })).text();
  /** @type {Job} */
  const job = JSON.parse(text);
  document.title = `${job.task} ${id} · motes`;

  /** @param {string} name */
  const download = (name, content = async () => (await request(`${path}/${name}`)).blob()) =>
    actionButton(name, trouble, async () => save(`${id}-${name}`, await content()), "download");
  const remove = actionButton("Delete", trouble, async () => {
    if (!confirm("Delete this job and its result?")) return;
    await request(path, { method: "DELETE" });
    location.hash = "#/jobs";
  });
  const [status, bar, doing] = [h("span", { role: "status" }), h("progress", { ariaLabel: "Progress" }), h("span")];
  const cancel = actionButton("Cancel", trouble, () => post(`${path}/cancel`));
  const [body, onward, downloads] = [
    h("div", {}, h("div", { className: "bar" }, bar, cancel, doing)),
    h("span"),
    h("span", { className: "bar" }),
  ];
  const modelText = h("div", {}, listing(job.model, 0));
  const model = h("details", {}, h("summary", {}, "Model"), modelText);
  fill(
    main,
    h(
      "div",
      { className: "bar" },
      h("h1", {}, job.task, job.method ? ` by ${job.method}` : ""),
      status,
      h("code", { className: "note" }, id),
    ),
    h(
      "div",
      { className: "bar" },
      actionButton("Edit as a new job", trouble, () => edit(resetSinglePrecision(job))),
      onward,
      remove,
      downloads,
    ),
    trouble.element,
    model,
    curlDetails(id, text),
    body,
  );
  onward.hidden = true;
  fill(downloads, download("job.json"));

  // It is needed only with a result, but asked for now so that the two arrive side by side.
  const observations = get(`${path}/observations`, signal);
  observations.catch(() => {});
  const record = await follow(id, signal, (news) => {
    if (news instanceof Refusal) return fill(doing, `Trying again: ${news.message}`);
    if (status.textContent !== news.status) fill(status, statusBadge(news.status));
    bar.value = news.progress?.fraction ?? 0;
    fill(doing, progressText(news));
  });
  const { result, error } = record;
  if (body.contains(document.activeElement)) main.focus({ preventScroll: true });
  if (result) {
    const asFile = async () => new Blob([JSON.stringify(result)], { type: "application/json" });
    fill(body, resultView(result, await observations));
    downloads.prepend(download("plots.html"), download("result.csv"), download("result.json", asFile));
    fill(
      onward,
      actionButton("Use these draws", trouble, async () => edit(await buildPooledFilter(id, job, result.draws))),
    );
    onward.hidden = !result.draws;
  } else {
    const line = lineOf(error?.message ?? "");
    fill(
      body,
      h("pre", { className: record.status === "failed" ? "error" : "warning", role: "alert" }, error?.message),
    );
    fill(modelText, listing(job.model, line));
    model.open ||= line > 0;
  }
  fill(status, statusBadge(record.status));
}
