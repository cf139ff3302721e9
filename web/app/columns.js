// Which column of the data each of the model's names takes.

import { fill, h } from "../plots/dom.js";
import { labelled } from "./controls.js";

/** A longer list is of no use to anyone; such a table should have the model's own names. */
const MOST_SHOWN = 24;
/** The option for an empty header, as of pandas' index. The empty value is taken: it selects the default column. */
const UNNAMED = "(unnamed)";

/** @param {string | undefined} header undefined for the default column */
function formatOption(header) {
  return header === "" ? UNNAMED : (header ?? "");
}

export function columnChoices() {
  const element = h("div", { className: "fields" });
  /** @type {Map<string, string>} */
  let chosen = new Map();
  let [wanted, drawn] = [/** @type {string[]} */ ([]), ""];
  /** A choice may be for a whole array. */
  const isWanted = (/** @type {string} */ name) => wanted.some((each) => each === name || each.startsWith(`${name}[`));
  return {
    element,
    /** The headers to look for in a file. */
    headers: () => wanted.map((name) => chosen.get(name) ?? name),
    /** @param {string[]} names */
    want: (names) => (wanted = names),
    /**
     * @param {string[]} headers of the data
     * @param {{name: string, header: string}[]} [matches] the columns that the server found, if it found all
     */
    show(headers, matches) {
      const key = JSON.stringify([wanted, headers]);
      if (key !== drawn) {
        drawn = key;
        const choices = wanted.slice(0, headers.length > 0 ? MOST_SHOWN : 0).map((name) => {
          const values = new Set([undefined, ...headers, chosen.get(name)].map(formatOption));
          const options = [...values].map((value) => h("option", { value }, value));
          const select = h("select", { name }, options);
          select.value = formatOption(chosen.get(name));
          select.addEventListener("input", () => {
            if (select.value) chosen.set(name, select.value === UNNAMED ? "" : select.value);
            else chosen.delete(name);
          });
          return labelled(`column for ${name}`, select);
        });
        fill(element, choices);
      }
      for (const { name, options } of element.querySelectorAll("select")) {
        const found = chosen.has(name) ? undefined : matches?.find((match) => match.name === name)?.header;
        const lacksTime = name === "time" && !headers.some((header) => header.toLowerCase() === name);
        options[0].textContent = found ?? (lacksTime ? "1, 2, 3, …" : "by name");
      }
    },
    get() {
      const given = [...chosen].filter(([name]) => isWanted(name));
      return given.length > 0 ? Object.fromEntries(given) : undefined;
    },
    /** @param {unknown} columns */
    set(columns) {
      [chosen, drawn] = [new Map(Object.entries(columns ?? {})), ""];
    },
  };
}
