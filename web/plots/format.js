// Numbers and times as text.

/**
 * @param {number | string | null | undefined} value
 * @param {number} digits
 */
export function short(value, digits = 4) {
  if (typeof value !== "number") return value ?? "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e7)) {
    return Number(value.toPrecision(digits)).toExponential().replace("e+", "e");
  }
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/**
 * A log-likelihood is read by its differences, so it keeps its decimals however large it is.
 * @param {Logarithm} value
 * @param {unknown} [error]
 */
export function logarithm(value, error) {
  const text = typeof value === "number" && Math.abs(value) < 1e12 ? value.toFixed(3) : short(value);
  return typeof error === "number" ? `${text} ± ${short(error, 2)}` : text;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${short(seconds * 1000, 2)} ms`;
  if (seconds < 120) return `${short(seconds, 3)} s`;
  return seconds < 7200 ? `${short(seconds / 60, 3)} min` : `${short(seconds / 3600, 3)} h`;
}

/** @param {number} level */
export function percent(level) {
  return `${short(level * 100, 6)}%`;
}

/** @param {number} days since 1970 */
export function isoDate(days) {
  const text = new Date(Math.round(days * 86400) * 1000).toISOString();
  return text.replace(/(T00:00)?(:00)?\.000Z$/, "").replace("T", " ");
}
