// Histograms.

/**
 * The density of `values`, in equal bins between two ends.
 * @param {number[]} values
 * @param {number} from
 * @param {number} to
 * @param {number} bins
 * @returns {Layer}
 */
export function histogram(values, from, to, bins) {
  const [width, y] = [(to - from) / bins, new Array(bins).fill(0)];
  for (const value of values) {
    if (value >= from && value <= to)
      y[Math.min(Math.floor((value - from) / width), bins - 1)] += 1 / values.length / width;
  }
  return { label: "density", colour: "bars", mark: "bars", x: y.map((_, bin) => from + (bin + 0.5) * width), y };
}

/**
 * The same, with bins to suit the values. The far tails are left out, lest one draw squeeze the rest into one bin.
 * @param {number[]} values
 */
export function fittedHistogram(values) {
  const sorted = Float64Array.from(values).sort();
  const tail = Math.floor(sorted.length / 1000);
  const [from, to] = [sorted[tail], sorted[sorted.length - 1 - tail]];
  const bins = Math.min(40, Math.ceil(2 * Math.cbrt(values.length)));
  if (from === to) return histogram(values, from - 2.5, to + 2.5, 5);
  if (!values.every(Number.isInteger)) return histogram(values, from, to, bins);
  // Each bin must hold as many whole numbers.
  const width = Math.ceil((to - from + 1) / 40);
  const count = Math.ceil((to - from + 1) / width);
  return histogram(values, from - 0.5, from - 0.5 + count * width, count);
}
