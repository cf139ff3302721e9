// The input for a field that is not a table.

import { fill, h } from "../plots/dom.js";
import { parseField, spell } from "./values.js";

/**
 * @param {HTMLSelectElement} select
 * @param {string[]} choices
 */
export function offer(select, choices) {
  const chosen = select.value;
  fill(
    select,
    choices.map((choice) => h("option", { value: choice }, choice || "default")),
  );
  if (choices.includes(chosen)) select.value = chosen;
}

/**
 * @param {string} name
 * @param {HTMLElement} input
 * @param {string} [help]
 */
export function labelled(name, input, help) {
  Object.assign(input, { ariaLabel: name, ariaDescription: help });
  return h("label", { className: "field" }, h("span", {}, name), input, help && h("small", {}, help));
}

/** @param {string} [placeholder] */
export function textInput(placeholder = "") {
  return h("input", { type: "text", placeholder, spellcheck: false, autocomplete: "off", autocapitalize: "off" });
}

/**
 * @param {Field} field
 * @returns {Control}
 */
export function control({ name, help, kind, choices }) {
  if (kind === "switch") {
    const box = h("input", { type: "checkbox" });
    return {
      element: labelled(name, box, help),
      get: () => box.checked || undefined,
      set: (value) => (box.checked = value === true),
    };
  }
  const [, about = help, usual] = /^(.*) \[default: (.*)\]$/s.exec(help) ?? [];
  const input = kind === "choice" ? h("select") : textInput(usual ?? (kind === "object" ? '{"name": [1, 2]}' : ""));
  if (input instanceof HTMLSelectElement) offer(input, ["", ...choices]);
  return {
    element: labelled(name, input, about),
    get: () => (input.value.trim() ? parseField(kind, input.value.trim()) : undefined),
    set: (value) => (input.value = spell(kind, value)),
  };
}
