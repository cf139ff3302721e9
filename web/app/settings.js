// The task, its method, and an input for each field that they know.

import { h } from "../plots/dom.js";
import { control, labelled, offer } from "./controls.js";
import { tableControl } from "./tables.js";

/** These have parts of the form to themselves. */
const ELSEWHERE = ["task", "model", "data", "params", "columns", "method"];
/** The rest are folded away. */
const USUAL = ["particles", "predicted", "horizon", "steps", "paths"];
/** The tables whose columns are parameters. */
const PARAMETER_TABLES = ["batch", "parameter_draws"];

/**
 * @param {import("./catalogue.js").Catalogue} catalogue
 * @param {() => string[]} wanted the headers to look for in `inputs`
 * @param {() => string[]} listParameterHeaders the headers to look for in a table of parameters
 */
export function settingsPanel({ tasks, fields, methodsOf, fieldsOf }, wanted, listParameterHeaders) {
  const [task, method] = [h("select"), h("select")];
  const methodField = labelled("method", method);
  /** @type {Map<string, Control>} */
  const controls = new Map();
  for (const field of fields.filter(({ name }) => !ELSEWHERE.includes(name))) {
    // Its schema lists the methods of every task.
    const narrowed = field.name === "filter" ? { ...field, choices: methodsOf("filter") } : field;
    const listHeaders = PARAMETER_TABLES.includes(field.name) ? listParameterHeaders : wanted;
    controls.set(field.name, field.kind === "table" ? tableControl(field, listHeaders) : control(narrowed));
  }
  const group = (/** @type {boolean} */ isUsual) =>
    [...controls].filter(([name]) => USUAL.includes(name) === isUsual).map(([, { element }]) => element);
  const more = h("details", {}, h("summary", {}, "More settings"), h("div", { className: "fields" }, group(false)));
  const known = () => fieldsOf(task.value, method.value);

  function arrange() {
    offer(method, methodsOf(task.value));
    methodField.hidden = method.length === 0;
    for (const [name, { element }] of controls) element.hidden = !known().includes(name);
  }
  offer(task, tasks);
  arrange();
  for (const select of [task, method]) select.addEventListener("input", arrange);

  return {
    element: h("div", {}, h("div", { className: "fields" }, labelled("task", task), methodField, group(true)), more),
    task: () => task.value,
    /** @param {string[]} [only] */
    async get(only) {
      const names = known().filter((name) => !only || only.includes(name));
      const value = (/** @type {string} */ name) => (name === "method" ? method.value : controls.get(name)?.get());
      return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await value(name)])));
    },
    /** @param {Job} job */
    load(job) {
      task.value = job.task;
      arrange();
      method.value = String(job.method ?? methodsOf(job.task)[0]);
      arrange();
      for (const [name, { set }] of controls) set(job[name]);
      // Nothing that is set may be out of sight.
      more.open = known().some((name) => controls.has(name) && !USUAL.includes(name) && job[name] !== undefined);
    },
  };
}
