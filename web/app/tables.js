// The input for a table: a file that is chosen or dropped. The server reads it, as the command line would.

import { fill, h } from "../plots/dom.js";
import { post } from "./api.js";
import { messageOf } from "./notice.js";

/** For the file picker only: the server recognises a format by its content. */
const TABLE_EXTENSIONS = ".csv,.tsv,.txt,.dat,.gz,.parquet,.xlsx,.xls,.ods,.json,.jsonl";

/**
 * @param {HTMLElement} target
 * @param {(files: File[]) => void} take
 */
export function acceptDrops(target, take) {
  /** @param {DragEvent} event */
  const claim = (event) => {
    const hasFiles = event.dataTransfer?.types.includes("Files") ?? false;
    if (hasFiles) event.preventDefault();
    if (hasFiles) event.stopPropagation();
    target.classList.toggle("dropping", hasFiles && event.type === "dragover");
    return hasFiles;
  };
  target.addEventListener("dragover", claim);
  target.addEventListener("dragleave", claim);
  target.addEventListener("drop", (event) => claim(event) && take([...(event.dataTransfer?.files ?? [])]));
}

/**
 * @param {string} label
 * @param {string} accept
 * @param {(file: File) => void} take
 */
export function fileButton(label, accept, take) {
  const input = h("input", { type: "file", accept, hidden: true });
  input.addEventListener("change", () => {
    if (input.files?.[0]) take(input.files[0]);
    // Or the same file, once it is mended, could not be chosen again.
    input.value = "";
  });
  return h("span", {}, h("button", { type: "button", onclick: () => input.click() }, label), input);
}

/**
 * @param {File} file
 * @param {string[]} wanted
 * @returns {Promise<{source: unknown, headers: string[]}>}
 */
async function readTable(file, wanted) {
  try {
    // An address has a limit, and these only choose the sheet and the line of headers.
    const query = new URLSearchParams(wanted.slice(0, 50).map((header) => ["column", header]));
    const { csv, headers } = await post(`v1/convert?${query}`, file);
    return { source: csv, headers };
  } catch (error) {
    throw new Error(`${file.name}: ${messageOf(error)}`, { cause: error });
  }
}

/**
 * @param {Field} field
 * @param {() => string[]} wanted the headers that the job looks for
 */
export function tableControl({ name, help }, wanted) {
  /** @type {File | undefined} */
  let file;
  /** @type {{key: string, table: Awaited<ReturnType<typeof readTable>>} | undefined} */
  let last;
  const shown = h("span", { className: "file" });
  const remove = h(
    "button",
    { type: "button", ariaLabel: `Remove ${name}`, onclick: () => change(undefined) },
    "Remove",
  );
  const choose = fileButton(`Choose ${name}…`, TABLE_EXTENSIONS, (chosen) => change(chosen));
  const zone = h("div", { className: "drop" }, choose, shown, remove);
  const element = h("div", { className: "table-field" }, zone, name !== "data" && h("small", {}, help));

  /** @param {unknown} value a file, or a table as a job holds it */
  function set(value) {
    const [content, ending] = typeof value === "string" ? [value, "csv"] : [JSON.stringify(value), "json"];
    file = value === undefined || value instanceof File ? value : new File([content], `${name}.${ending}`);
    last = undefined;
    fill(shown, file ? h("strong", {}, file.name) : "or drop a data file here");
    remove.hidden = !file;
  }
  /** @param {File | undefined} chosen */
  function change(chosen) {
    set(chosen);
    if (!chosen) choose.querySelector("button")?.focus();
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }
  /** Again whenever the job looks for other headers, which may be on another sheet. */
  async function read() {
    const [reading, key] = [file, JSON.stringify(wanted())];
    if (!reading || last?.key === key) return last?.table;
    const table = await readTable(reading, wanted());
    if (reading === file) last = { key, table };
    return table;
  }
  acceptDrops(zone, ([dropped]) => change(dropped));
  set(undefined);
  return { element, set, change, read, get: async () => (await read())?.source };
}
