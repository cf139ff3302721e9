// What a result has for each row: states and observations with their bands, and the figures of the filter.

import { figure } from "./chart.js";
import { gallery, section } from "./dom.js";
import { percent } from "./format.js";
import { histogram } from "./histogram.js";

const SUMMARIES = /** @type {const} */ (["predicted", "filtered", "smoothed", "forecast"]);
const HISTORY_TITLES = new Map([
  ["ess", "Effective parameter particles"],
  ["log_evidence", "Log-evidence so far"],
  ["acceptance", "Share of moves accepted"],
  ["particles", "Particles of each filter"],
]);

/**
 * A line in bands between matching quantiles, or of two standard deviations if the result has none.
 * @param {string} kind
 * @param {number[]} x
 * @param {Series} series
 * @returns {Layer}
 */
function banded(kind, x, { mean, sd, quantiles = {} }) {
  const levels = Object.keys(quantiles).sort((first, second) => Number(first) - Number(second));
  const [median, pairs] = [quantiles["0.5"], Math.floor(levels.length / 2)];
  const layer = { colour: kind, x, y: median ?? mean };
  const centre = `${kind} ${median ? "median" : "mean"}`;
  if (pairs === 0) {
    const edge = (/** @type {number} */ sds) =>
      mean.map((value, row) => (value === null ? null : value + sds * (sd[row] ?? 0)));
    return { ...layer, label: `${centre}, ±2 sd`, bands: [[edge(-2), edge(2)]] };
  }
  const chosen = [...new Set([0, Math.floor(pairs / 3), Math.floor((2 * pairs) / 3)])];
  return {
    ...layer,
    label: `${centre}, ${percent(Number(levels[0]))} to ${percent(Number(levels.at(-1)))}`,
    bands: chosen.map((index) => [quantiles[levels[index]], quantiles[levels[levels.length - 1 - index]]]),
  };
}

/**
 * @param {number[]} x
 * @param {Numbers[]} paths
 * @returns {Layer}
 */
function sampled(x, paths) {
  const [y, ...siblings] = paths.slice(0, x.length > 10_000 ? 4 : 30);
  const count = siblings.length + 1 < paths.length ? `${siblings.length + 1} of ${paths.length}` : paths.length;
  return {
    label: paths.length > 1 ? `${count} paths` : "path",
    colour: "paths",
    x,
    y,
    siblings,
    mark: siblings.length ? "thin line" : undefined,
  };
}

/**
 * @param {Result} result
 * @param {Observed} observed
 * @returns {Map<string, Layer>}
 */
function dataLayers({ time = [], dates, forecast }, { time: given, time_step, columns }) {
  const filled = Object.entries(columns).filter(([, values]) => values.length > 0);
  const step = time_step ?? (time.length > 1 ? time[1] - time[0] : 1);
  // Rows with no times of their own are the result's first ones, unless that holds only the future.
  let first = forecast || time.length === 0 ? step : time[0];
  if (forecast && dates) {
    // They count from a dated `t0`, and the forecast starts one step after the last observation.
    const lastRow = Math.max(...filled.map(([, values]) => values.findLastIndex((value) => value !== null)));
    first = time[0] - (lastRow + 1) * step;
  }
  const x = given ?? Array.from(filled[0]?.[1] ?? [], (_, row) => (forecast ? null : time[row]) ?? first + row * step);
  return new Map(filled.map(([name, y]) => [name, { label: name, colour: "text", mark: "dots", x, y }]));
}

/**
 * Whether a line is near enough to the data to be its level: it leaves less than half of the data's variance.
 * @param {Layer} line
 * @param {Layer} data
 */
function isLevelOf(line, data) {
  let [count, mean, spread, misses, row] = [0, 0, 0, 0, 0];
  data.y.forEach((value, index) => {
    while (line.x[row] < data.x[index]) row++;
    if (value === null || line.x[row] !== data.x[index]) return;
    const change = value - mean;
    mean += change / ++count;
    spread += change * (value - mean);
    misses += (value - (line.y[row] ?? Infinity)) ** 2;
  });
  return misses < spread / 2;
}

/**
 * @param {Result} result
 * @param {string} name
 */
function layersOf(result, name) {
  const x = result.time ?? [];
  /** @type {<T>(part: Record<string, T> | undefined) => T[]} */
  const own = (part) => (part && Object.hasOwn(part, name) ? [part[name]] : []);
  const paths = [...own(result.simulated), ...own(result.paths)].filter((each) => each.length > 0);
  return [
    ...paths.map((each) => sampled(x, each)),
    ...SUMMARIES.flatMap((kind) => own(result[kind]).map((series) => banded(kind, x, series))),
  ];
}

/** @param {Result} result */
function calibration({ predicted = {} }) {
  const ranks = Object.entries(predicted).map(([name, { pit = [] }]) => ({
    name,
    pit: pit.filter((each) => each !== null),
  }));
  return gallery(
    "small charts",
    ranks.filter(({ pit }) => pit.length > 0),
    ({ name, pit }) => {
      /** @type {Layer} */
      const even = { label: "even", colour: "text", mark: "dashes", x: [0, 1], y: [1, 1] };
      const bars = histogram(pit, 0, 1, pit.length < 50 ? 5 : pit.length < 1000 ? 10 : 20);
      return figure({
        title: `PIT of ${name}`,
        layers: [bars, even],
        startsAtZero: true,
        hidesLegend: true,
        height: 170,
      });
    },
  );
}

/**
 * @param {Result} result
 * @returns {Chart[]}
 */
function healthCharts({ time: x = [], ess, log_likelihood_increments: increments, distinct_ancestors, history = {} }) {
  /** @type {(title: string, y: Numbers | undefined) => Chart[]} */
  const line = (title, y) => {
    if (!y?.some((value) => typeof value === "number") || y.length !== x.length) return [];
    const [mark, startsAtZero] = [
      y.includes(null) ? /** @type {const} */ ("dots") : undefined,
      !title.startsWith("Log"),
    ];
    const known = y.map((value) => (typeof value === "number" ? value : null));
    return [{ title, layers: [{ label: "by row", colour: "plain", x, y: known, mark }], startsAtZero, height: 160 }];
  };
  return [
    ...line("Effective sample size (ESS)", ess),
    ...line("Log-likelihood of each row", increments),
    ...line("Distinct particles on the paths", distinct_ancestors),
    ...[...HISTORY_TITLES].flatMap(([name, title]) => line(title, history[name])),
  ];
}

/**
 * @param {Result} result
 * @param {Observed} observed
 */
export function courseSections(result, observed) {
  const data = dataLayers(result, observed);
  const hasDates = Boolean(result.dates) || observed.has_dates;
  const shared = { hasDates, companions: new Set() };
  const parts = [...SUMMARIES.map((kind) => result[kind]), result.simulated, result.paths];
  const names = [...new Set([...data.keys(), ...parts.flatMap((part) => Object.keys(part ?? {}))])];
  const isObservation = (/** @type {string} */ name) =>
    [observed.columns, result.predicted ?? {}].some((part) => Object.hasOwn(part, name));

  /** @param {string} name */
  const course = (name) => {
    const [layers, own] = [layersOf(result, name), data.get(name)];
    const summary = layers.findLast((layer) => layer.bands);
    const measured = own ?? (summary && [...data.values()].slice(0, 50).find((each) => isLevelOf(summary, each)));
    if (measured) layers.push({ ...measured, label: own ? "data" : `data: ${measured.label}` });
    return figure({ ...shared, title: name, layers });
  };
  const hint = "Drag to zoom, and double-click to go back. Keys: + − ← → 0";
  return [
    section("Observations", hint, gallery("charts", names.filter(isObservation), course)),
    section(
      "States and outputs",
      "",
      gallery(
        "charts",
        names.filter((name) => !isObservation(name)),
        course,
      ),
    ),
    section(
      "Calibration",
      "Where each observation fell in its one-step prediction. A good model is flat: a U means that its predictions are too narrow, and a hump too wide.",
      calibration(result),
    ),
    section(
      "Row by row",
      "A sudden dip marks a row that the model explains badly.",
      gallery("paired charts", healthCharts(result), (chart) => figure({ ...shared, ...chart })),
    ),
  ];
}
