// Bands and dots, at a cost that goes with the pixels and not with the rows.

/**
 * Calls `visit` for each row in view, and for one more on each side, with its place on the canvas.
 * @param {Plot} plot
 * @param {number[]} x
 * @param {(row: number, left: number) => void} visit
 */
function eachInView(plot, x, visit) {
  const { min = 0, max = 0 } = plot.scales.x;
  for (let row = 0; row < x.length && !(x[row - 1] > max); row++) {
    if (!(x[row + 1] < min)) visit(row, plot.valToPos(x[row], "x", true));
  }
}

/**
 * Rows that share a column of pixels are drawn as their envelope.
 * @param {Plot} plot
 * @param {number[]} x
 * @param {[Numbers, Numbers]} band
 */
function fillBand(plot, x, [lows, highs]) {
  /** @type {{left: number, low: number, high: number}[]} */
  let columns = [];
  const close = () => {
    // A band of one row would have no width.
    if (columns.length === 1) columns = [-6, 6].map((shift) => ({ ...columns[0], left: columns[0].left + shift }));
    plot.ctx.beginPath();
    for (const { left, high } of columns) plot.ctx.lineTo(left, plot.valToPos(high, "y", true));
    for (const { left, low } of columns.reverse()) plot.ctx.lineTo(left, plot.valToPos(low, "y", true));
    plot.ctx.fill();
    columns = [];
  };
  eachInView(plot, x, (row, left) => {
    const [low, high, last] = [lows[row], highs[row], columns.at(-1)];
    if (low === null || high === null) close();
    else if (!last || left - last.left >= 1) columns.push({ left, low, high });
    else [last.low, last.high] = [Math.min(last.low, low), Math.max(last.high, high)];
  });
  close();
}

/**
 * @param {Plot} plot
 * @param {Layer} layer
 */
function fillDots(plot, { x, y, mark }) {
  const { ctx, bbox } = plot;
  let count = 0;
  eachInView(plot, x, () => count++);
  const isCrowd = count > 3000 || mark === "cloud";
  const size = (mark === "cloud" ? 2 : isCrowd ? 1.5 : count > 200 ? 3 : 5) * devicePixelRatio;
  ctx.globalAlpha = isCrowd ? 0.4 : 0.8;
  let [column, taken] = [NaN, new Set()];
  eachInView(plot, x, (row, left) => {
    const value = y[row];
    if (value === null) return;
    const top = plot.valToPos(value, "y", true);
    if (Math.round(left) !== column) [column, taken] = [Math.round(left), new Set()];
    if (taken.has(Math.round(top)) || top > bbox.top + bbox.height + size) return;
    taken.add(Math.round(top));
    if (isCrowd) return ctx.fillRect(left - size / 2, top - size / 2, size, size);
    ctx.beginPath();
    ctx.arc(left, top, size / 2, 0, 2 * Math.PI);
    ctx.fill();
  });
}

/** @param {Layer} layer */
export function isDotted({ mark }) {
  return mark === "dots" || mark === "cloud";
}

/**
 * What lies under a layer's line: its bands, or its dots.
 * @param {Plot} plot
 * @param {Layer} layer
 * @param {string} colour
 */
export function paintMarks(plot, layer, colour) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.fillStyle = colour;
  ctx.globalAlpha = 0.2;
  for (const band of layer.bands ?? []) fillBand(plot, layer.x, band);
  if (isDotted(layer)) fillDots(plot, layer);
  ctx.restore();
}
