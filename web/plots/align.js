// uPlot wants one list of x for a whole chart. Its own `join` would drop rows that share a time.

/**
 * @param {number[]} first
 * @param {number[]} second
 */
function mergeSorted(first, second) {
  if (first === second) return first;
  const merged = [];
  for (let i = 0, j = 0; i < first.length || j < second.length;) {
    const least = Math.min(first[i] ?? Infinity, second[j] ?? Infinity);
    merged.push(least);
    if (first[i] === least) i++;
    if (second[j] === least) j++;
  }
  return merged;
}

/**
 * The x of all layers, and for each layer its own row at each of them, or -1.
 * @param {Layer[]} layers
 */
export function align(layers) {
  const x = layers.map((layer) => layer.x).reduce(mergeSorted);
  const rows = layers.map((layer) => {
    let row = 0;
    return x.map((value) => (layer.x[row] === value ? row++ : -1));
  });
  return { x, rows };
}
