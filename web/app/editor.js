// A model's text with line numbers, colours, and a mark at the line of an error.

import { fill, h } from "../plots/dom.js";

const TOKENS =
  /(#.*|\b(?:const|param|state|input|obs|output|initial|transition|observation|let|if|else|for|in|substep|ode|factor)\b)/;

/**
 * The model's line that an error is about. Those about a line of the data start with the table's name.
 * @param {string} message
 */
export function lineOf(message) {
  return Number(/^(?:error: )?line (\d+)\b/.exec(message)?.[1] ?? 0);
}

/**
 * @param {string} text
 * @param {number} wrongLine counted from 1
 */
function lines(text, wrongLine) {
  return text.split(/\r\n?|\n/).map((line, index) => {
    const parts = line
      .split(TOKENS)
      .map((part, place) =>
        place % 2 === 0 ? part : h("span", { className: part.startsWith("#") ? "comment" : "keyword" }, part),
      );
    return h("div", { className: index + 1 === wrongLine ? "line wrong" : "line" }, parts);
  });
}

/**
 * @param {string} text
 * @param {number} wrongLine
 */
export function listing(text, wrongLine) {
  return h("div", { className: "code" }, h("div", { className: "lines" }, lines(text.trimEnd(), wrongLine)));
}

/** A plain text area, so that undo, Tab and screen readers work as usual, over a picture of its text. */
export function editor() {
  const picture = h("div", { className: "lines", ariaHidden: "true" });
  const area = h("textarea", {
    ariaLabel: "Model",
    spellcheck: false,
    autocapitalize: "off",
    placeholder: "Paste a model, or drop its .ssm file",
  });
  /** @param {number} [wrongLine] */
  const mark = (wrongLine = 0) => {
    fill(picture, lines(area.value, wrongLine));
    area.ariaInvalid = String(wrongLine > 0);
  };
  area.addEventListener("input", () => mark());
  return {
    element: h("div", { className: "code editor" }, picture, area),
    mark,
    get: () => area.value,
    /** @param {string} text */
    set(text) {
      area.value = text;
      mark();
    },
    /** @param {number} line */
    goTo(line) {
      const start = area.value
        .split("\n")
        .slice(0, line - 1)
        .reduce((sum, each) => sum + each.length + 1, 0);
      area.setSelectionRange(start, start);
      area.focus({ preventScroll: true });
      picture.children[line - 1]?.scrollIntoView({ block: "center" });
    },
  };
}
