// A field's value, to and from what is typed. The spelling is that of the command line.

/**
 * A number, a list or other JSON; or else the text itself, for the server to judge.
 * @param {string} text
 * @returns {unknown}
 */
export function parseValue(text) {
  if (/^\d+$/.test(text) && !Number.isSafeInteger(Number(text))) {
    throw new Error(`${text} is above 2^53, so a browser would round it`);
  }
  if (Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/**
 * @param {Field["kind"]} kind
 * @param {string} text
 */
export function parseField(kind, text) {
  // At commas, but not at those in an index like `A[0,1]`.
  const items = () =>
    text
      .split(/,(?![^[]*\])/)
      .map((item) => item.trim())
      .filter(Boolean);
  if (kind === "names") return items();
  if (kind === "list") return items().map(parseValue);
  return kind === "text" || kind === "choice" ? text : parseValue(text);
}

/**
 * @param {Field["kind"]} kind
 * @param {unknown} value
 */
export function spell(kind, value) {
  if (value === undefined || typeof value === "string") return value ?? "";
  return kind !== "value" && Array.isArray(value) ? value.join(", ") : JSON.stringify(value);
}
