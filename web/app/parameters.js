// An input for each parameter that the model declares.

import { fill, h } from "../plots/dom.js";
import { labelled, textInput } from "./controls.js";
import { parseValue, spell } from "./values.js";

/** @param {string} spelled such as `b[3]: int` */
const baseName = (spelled) => spelled.split(/[[:]/)[0];

export function parameterInputs() {
  const element = h("div", { className: "fields" });
  /** A fit has values of its own: with those of a filter, it would have nothing to infer. */
  const texts = { fit: new Map(), other: new Map() };
  /** @type {Map<string, string>} */
  let current = texts.other;
  let [names, drawn] = [/** @type {string[]} */ ([]), ""];
  return {
    element,
    /**
     * @param {Checked} checked
     * @param {string} task
     */
    show({ parameters, without_prior }, task) {
      current = task === "fit" ? texts.fit : texts.other;
      const declared = new Map(parameters.map((each) => [baseName(each), each]));
      // An earlier job may have set single elements, like `b[0]`.
      names = [...new Set([...declared.keys(), ...[...current.keys()].filter((name) => declared.has(baseName(name)))])];
      const key = JSON.stringify([names, parameters, without_prior, task === "fit"]);
      if (key === drawn) return;
      drawn = key;
      const inputs = names.map((name) => {
        const [isArray, isInferred] = [
          declared.get(name)?.includes("["),
          task === "fit" && !without_prior.includes(baseName(name)),
        ];
        const input = textInput(isInferred ? "inferred" : isArray ? "[1, 2, …]" : "");
        input.value = current.get(name) ?? "";
        input.addEventListener("input", () => current.set(name, input.value.trim()));
        return labelled(declared.get(name) ?? name, input);
      });
      fill(element, inputs.length > 0 ? inputs : h("p", { className: "note" }, "The model has none."));
    },
    get() {
      const given = names.flatMap((name) => (current.get(name) ? [[name, parseValue(current.get(name) ?? "")]] : []));
      return given.length > 0 ? Object.fromEntries(given) : undefined;
    },
    /** @param {Job} job */
    load({ task, params }) {
      const given = new Map(Object.entries(params ?? {}).map(([name, value]) => [name, spell("value", value)]));
      [texts.fit, texts.other, drawn] = [task === "fit" ? new Map(given) : new Map(), given, ""];
    },
  };
}
