// The list of jobs.

import { fill, h, table } from "../plots/dom.js";
import { duration } from "../plots/format.js";
import { get, hasEnded, pause } from "./api.js";
import { statusBadge } from "./job.js";
import { notice } from "./notice.js";

const PAGE_SIZE = 50;

/** @param {JobRecord} record */
function row({ id, task, status, progress, created_at, started_at, finished_at }) {
  const seconds = started_at && finished_at ? (Date.parse(finished_at) - Date.parse(started_at)) / 1000 : undefined;
  return [
    h("a", { href: `#/jobs/${id}`, id, title: id }, `${task} `, h("code", {}, id.slice(-6))),
    [statusBadge(status), progress && ` ${Math.floor(100 * progress.fraction)}%`],
    new Date(created_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }),
    seconds === undefined ? "" : duration(seconds),
  ];
}

/**
 * @param {string | undefined} before the id that this page of the list comes after
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 */
export async function showJobs(before, main, signal) {
  const [list, trouble] = [h("div", { className: "jobs" }), notice()];
  fill(main, h("h1", {}, "Jobs"), trouble.element, list);
  for (let shown = "", isBusy = false; !signal.aborted; await pause(isBusy ? 1000 : 5000)) {
    /** @type {{jobs: JobRecord[], next: string | null} | undefined} */
    const page = await get(`v1/jobs?limit=${PAGE_SIZE}${before ? `&before=${before}` : ""}`, signal).catch(
      trouble.show,
    );
    if (page) trouble.show();
    if (!page || JSON.stringify(page) === shown) continue;
    [shown, isBusy] = [JSON.stringify(page), !page.jobs.every(hasEnded)];
    const focused = document.activeElement?.id;
    fill(
      list,
      page.jobs.length === 0
        ? h("p", {}, "There are none. ", h("a", { href: "#/" }, "Run one."))
        : table("Jobs", ["job", "status", "submitted", "took"], page.jobs.map(row)),
      page.next && h("a", { href: `#/jobs?before=${page.next}`, id: "older" }, "Older jobs"),
    );
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}
