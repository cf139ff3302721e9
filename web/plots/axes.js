// The scales and axes of a chart.

import { isoDate, short } from "./format.js";

/** uPlot's calendar counts seconds. */
export const DAY = 86400;

/**
 * Colours are named in `plots.css`, so that they follow a dark theme.
 * @param {string} name
 */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * The least and the greatest value between two x, with bands, and with the rows that lines come in from.
 * @param {Layer[]} layers
 * @param {number} from
 * @param {number} to
 */
function extent(layers, from, to) {
  let [least, most] = [Infinity, -Infinity];
  for (const { x, y, bands = [], siblings = [] } of layers) {
    for (const values of [y, ...siblings, ...(bands[0] ?? [])]) {
      values.forEach((value, row) => {
        if (value === null || x[row + 1] < from || x[row - 1] > to) return;
        if (value < least) least = value;
        if (value > most) most = value;
      });
    }
  }
  return least <= most ? [least, most] : [0, 1];
}

/**
 * All of x with a margin, so that no dot or bar is cut in half.
 * @param {Chart} chart
 * @param {number[]} x
 */
export function wholeRange({ layers, isLogarithmic }, x) {
  const [first = 0, last = 1] = [x[0], x.at(-1)];
  if (isLogarithmic)
    return { min: 10 ** Math.ceil(Math.log10(first) - 1), max: 10 ** Math.floor(Math.log10(last) + 1) };
  const share = layers[0].mark === "bars" ? 0.6 / Math.max(x.length - 1, 1) : 0.01;
  const margin = (last - first) * share || 1;
  return { min: first - margin, max: last + margin };
}

/**
 * @param {Chart} chart
 * @param {number[]} x
 * @param {(plot: Plot) => Layer[]} shownLayers
 * @returns {import("uplot").Scales}
 */
export function scalesOf(chart, x, shownLayers) {
  const whole = wholeRange(chart, x);
  if (chart.isLogarithmic) {
    const [least, most] = extent(chart.layers, whole.min, whole.max).map(Math.log10);
    return {
      x: { time: false, distr: 3, range: [whole.min, whole.max] },
      y: { distr: 3, range: [10 ** Math.floor(least), 10 ** Math.floor(most + 1)] },
    };
  }
  // While uPlot asks for the range of y, its scale of x is still the old one.
  let shown = whole;
  return {
    x: {
      time: Boolean(chart.hasDates),
      range(_, min, max) {
        // It asks for the data's own ends when it starts, and at a double click.
        shown = (min === x[0] && max === x.at(-1)) || x.length < 2 ? whole : { min, max };
        return [shown.min, shown.max];
      },
    },
    y: {
      range(plot) {
        const [least, most] = extent(shownLayers(plot), shown.min, shown.max);
        const margin = (most - least) * 0.05 || Math.abs(most) * 0.05 || 1;
        return [chart.startsAtZero ? 0 : least - margin, most + margin];
      },
    },
  };
}

/**
 * @param {Chart} chart
 * @returns {import("uplot").Axis[]}
 */
export function axesOf({ xLabel, yLabel, hasDates, isLogarithmic }) {
  const font = "12px system-ui, sans-serif";
  const line = { stroke: () => themed("grid"), width: 1 };
  /** @type {import("uplot").Axis} */
  const common = {
    font,
    labelFont: font,
    labelSize: 16,
    gap: 2,
    stroke: () => themed("faint"),
    grid: line,
    ticks: { ...line, size: 4 },
    // Many digits, or the ticks of a narrow range far from zero would all read the same.
    values: (_, ticks) => ticks.map((tick) => short(tick, 15)),
  };
  if (isLogarithmic) {
    common.splits = (_plot, _axis, min, max) =>
      Array.from({ length: Math.round(Math.log10(max / min)) + 1 }, (_, power) => min * 10 ** power);
    common.filter = (_, ticks) => ticks;
    common.values = (_, ticks) => ticks.map((tick) => `1e${Math.round(Math.log10(tick))}`);
  }
  /** @type {import("uplot").Axis} */
  const dates = {
    space: 90,
    size: (_, labels) => (labels?.some((each) => each.includes("\n")) ? 42 : 24),
    values: (_, ticks, _axis, _space, step) =>
      ticks.map((tick) =>
        isoDate(tick / DAY)
          .replace(" ", "\n")
          .slice(0, step >= 365 * DAY ? 4 : step >= 28 * DAY ? 7 : undefined),
      ),
  };
  return [
    { ...common, label: xLabel, size: 24, space: 60, ...(hasDates ? dates : {}) },
    {
      ...common,
      label: yLabel,
      size: (_, labels) => Math.max(48, ...(labels ?? []).map((each) => 10 + 7.5 * each.length)),
    },
  ];
}
