// The view in which a job is written and run.

import { h } from "../plots/dom.js";
import { post } from "./api.js";
import { labelled } from "./controls.js";
import { newDraft } from "./draft.js";
import { lineOf } from "./editor.js";
import { exampleJob } from "./examples.js";
import { actionButton, messageOf, notice } from "./notice.js";
import { acceptDrops, fileButton } from "./tables.js";

const TYPING_PAUSE_MS = 350;
/** A model that was typed here outlives a reload. */
const SAVED_MODEL = "motes model";

/** @param {import("./catalogue.js").Catalogue} catalogue */
export async function jobForm(catalogue) {
  const [draft, trouble] = [newDraft(catalogue), notice()];
  const { model, modelTrouble, modelNote, data, dataTrouble, dataNote, columns, parameters, settings } = draft.parts;
  const options = catalogue.examples.map(({ name, title }) => h("option", { value: name }, title));
  const examples = h("select", {}, h("option", { value: "", hidden: true }, "Pick one…"), options);
  const credit = h("p", { className: "note" });
  // The draft shows its own errors.
  const recheck = () => draft.check().catch(() => {});
  let timer = 0;

  /**
   * @param {Job} job
   * @param {Example} [example]
   */
  function load(job, example) {
    sessionStorage.removeItem(SAVED_MODEL);
    examples.value = example?.name ?? "";
    credit.textContent = example?.notes.replaceAll("`", "") ?? "";
    trouble.show();
    draft.load(job);
    return recheck();
  }

  /** @param {Example} example */
  async function loadExample(example) {
    const job = await exampleJob(example, catalogue);
    // The arrow keys pass through examples faster than they arrive.
    if (examples.value === example.name) await load(job, example);
  }

  /** @param {File} file */
  async function openModel(file) {
    model.set(await file.text());
    model.element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  async function submit() {
    clearTimeout(timer);
    try {
      // A job that the check refuses gets the same error below, or a more exact one.
      await recheck();
      location.hash = `#/jobs/${(await post("v1/jobs", await draft.job())).id}`;
    } catch (error) {
      if (!draft.markLine(error)) throw error;
      model.goTo(lineOf(messageOf(error)));
    }
  }

  const run = actionButton("Run", trouble, submit, "primary");
  const element = h(
    "div",
    { className: "form" },
    h("h1", { className: "unseen" }, "New job"),
    h(
      "section",
      {},
      h(
        "div",
        { className: "bar" },
        h("h2", {}, "Model"),
        labelled("example", examples),
        fileButton("Open…", ".ssm,.txt", openModel),
      ),
      model.element,
      modelTrouble.element,
      modelNote,
    ),
    h(
      "div",
      {},
      h("section", {}, h("h2", {}, "Data"), data.element, credit, columns.element, dataTrouble.element, dataNote),
      h("section", {}, h("h2", {}, "Parameters"), parameters.element),
      h("section", {}, h("h2", {}, "Task"), settings.element),
      h("div", { className: "bar launch" }, run, h("span", { className: "note" }, "or Ctrl+Enter"), trouble.element),
    ),
  );

  examples.addEventListener("change", () =>
    loadExample(catalogue.examples[examples.selectedIndex - 1]).catch(trouble.show),
  );
  model.element.addEventListener("input", () => {
    examples.value = "";
    sessionStorage.setItem(SAVED_MODEL, model.get());
  });
  data.element.addEventListener("input", () => {
    // The credit and the choice of columns were for the file before.
    credit.textContent = "";
    columns.set(undefined);
  });
  element.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    draft.followTask();
    if (target === examples || parameters.element.contains(/** @type {Node} */ (target))) return;
    timer = window.setTimeout(recheck, TYPING_PAUSE_MS);
  });
  element.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
    if (key === "Enter" && (ctrlKey || metaKey || (target instanceof HTMLInputElement && target.type === "text")))
      run.click();
  });
  // Anywhere on the page, since a drop that misses would have the browser leave it.
  acceptDrops(document.documentElement, (files) => {
    for (const file of files) if (/\.ssm$/i.test(file.name)) openModel(file).catch(trouble.show);
    const table = files.find((file) => !/\.ssm$/i.test(file.name));
    if (table) data.change(table);
    location.hash = "#/";
  });

  const saved = sessionStorage.getItem(SAVED_MODEL);
  if (saved) {
    await load({ task: catalogue.tasks[0], model: saved, predicted: true });
    sessionStorage.setItem(SAVED_MODEL, saved);
  } else {
    examples.selectedIndex = 1;
    await loadExample(catalogue.examples[0]);
  }
  return { element, load, draft };
}
