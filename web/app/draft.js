// The job that is being written, in its parts, and the server's check of it.

import { fill, h } from "../plots/dom.js";
import { post } from "./api.js";
import { columnChoices } from "./columns.js";
import { editor, lineOf } from "./editor.js";
import { messageOf, notice } from "./notice.js";
import { parameterInputs } from "./parameters.js";
import { settingsPanel } from "./settings.js";
import { tableControl } from "./tables.js";

/**
 * Returns the header of a declaration's first element: `b[0,0]` for `b[2, 3]: int`.
 * @param {string} declaration
 */
function formatFirstHeader(declaration) {
  return declaration.split(":")[0].replace(/\[.*\]/, (sizes) => sizes.replaceAll(/ ?\d+/g, "0"));
}

/** @param {import("./catalogue.js").Catalogue} catalogue */
export function newDraft(catalogue) {
  const [model, parameters, columns] = [editor(), parameterInputs(), columnChoices()];
  const data = tableControl({ name: "data", help: "", kind: "table", choices: [] }, columns.headers);
  const settings = settingsPanel(catalogue, columns.headers, () => declared?.parameters.map(formatFirstHeader) ?? []);
  const [modelTrouble, dataTrouble] = [notice(), notice()];
  const [modelNote, dataNote] = [h("p", { className: "note" }), h("div")];
  /** @type {Checked | undefined} */
  let declared;
  let checks = 0;

  /**
   * Shows an error under the model if it is about a line of it, and says whether it was.
   * @param {unknown} error
   */
  function markLine(error) {
    const line = lineOf(messageOf(error));
    if (line === 0) return false;
    model.mark(line);
    modelTrouble.show(error);
    modelNote.textContent = "";
    return true;
  }

  /** @param {Checked} checked */
  function showModel(checked) {
    declared = checked;
    model.mark();
    modelTrouble.show();
    const names = (/** @type {string[]} */ all) => all.map((each) => each.split(":")[0]).join(", ") || "none";
    modelNote.textContent = `States: ${names(checked.states)}. Observations: ${names(checked.observations)}.`;
    parameters.show(checked, settings.task());
    columns.want(checked.wanted);
  }

  /** @param {Checked} checked */
  function showData({ data: found, warnings }) {
    dataTrouble.show();
    fill(
      dataNote,
      found &&
        h("p", { className: "note" }, `${found.rows} rows, from time ${found.first_time} to ${found.last_time}.`),
      warnings.map((warning) => h("pre", { className: "warning" }, warning)),
    );
  }

  /**
   * The model goes first and alone, so that its parameters and columns show even if the data does not fit yet.
   * Gives the rows of the data, or throws the error that it has shown. Only the latest check shows anything.
   */
  async function check() {
    const turn = ++checks;
    let trouble = modelTrouble;
    try {
      const bare = { task: "filter", model: model.get(), ...(await settings.get(["constants"])) };
      const checked = await post("v1/check", bare);
      if (turn === checks) showModel(checked);
      trouble = dataTrouble;
      const table = await data.read();
      if (turn === checks) columns.show(table?.headers ?? []);
      const timing = await settings.get(["inputs", "t0", "time_step"]);
      const task = settings.task() === "simulate" ? "simulate" : "filter";
      /** @type {Checked} */
      const whole = table
        ? await post("v1/check", { ...bare, ...timing, task, data: table.source, columns: columns.get() })
        : checked;
      if (turn === checks) showData(whole);
      if (turn === checks) columns.show(table?.headers ?? [], whole.data?.columns);
      return whole.data?.rows ?? 0;
    } catch (error) {
      if (turn === checks) fill(dataNote);
      if (turn === checks && !markLine(error)) trouble.show(error);
      throw error;
    }
  }

  return {
    parts: { model, modelTrouble, modelNote, data, dataTrouble, dataNote, columns, parameters, settings },
    check,
    markLine,
    /** The parameters follow the task at once, with no wait for a check. */
    followTask: () => declared && parameters.show(declared, settings.task()),
    /** @returns {Promise<Job>} */
    async job() {
      const own = { data: await data.get(), columns: columns.get(), params: parameters.get() };
      return { task: settings.task(), model: model.get(), ...(await settings.get()), ...own };
    },
    /** @param {Job} job */
    load(job) {
      model.set(job.model);
      data.set(job.data);
      columns.set(job.columns);
      parameters.load(job);
      settings.load(job);
    },
  };
}

/** @typedef {ReturnType<typeof newDraft>} Draft */
