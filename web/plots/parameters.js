// What a result says of the parameters: the posterior, estimates, traces, and the likelihoods of a batch.

import { figure } from "./chart.js";
import { gallery, section, table } from "./dom.js";
import { logarithm, percent, short } from "./format.js";
import { fittedHistogram } from "./histogram.js";

const MOST_PAIRED = 6;
const MOST_DOTS = 4000;
const LINE_COLOURS = ["filtered", "forecast", "smoothed", "predicted", "paths", "plain"];

/**
 * Each element of an array under its own name, like `A[0,1]`.
 * @param {string} name
 * @param {Nested} value
 * @param {number[]} indices
 * @returns {[string, number][]}
 */
function elements(name, value, indices = []) {
  if (Array.isArray(value)) return value.flatMap((part, index) => elements(name, part, [...indices, index]));
  return [[indices.length > 0 ? `${name}[${indices.join(",")}]` : name, value]];
}

/**
 * @param {Record<string, Nested[]>} draws
 * @returns {{name: string, values: number[]}[]}
 */
function drawColumns(draws) {
  return Object.entries(draws).flatMap(([name, each]) => {
    const rows = each.map((draw) => /** @type {number[]} */ (/** @type {unknown[]} */ ([draw]).flat(2)));
    return elements(name, each[0] ?? []).map(([element], index) => ({
      name: element,
      values: rows.map((row) => row[index]),
    }));
  });
}

/** @param {Record<string, Posterior>} posterior */
function posteriorTable(posterior) {
  const [first] = Object.values(posterior);
  if (!first) return null;
  const levels = Object.keys(first.quantiles ?? {}).sort((low, high) => Number(low) - Number(high));
  const diagnostics = /** @type {const} */ ([
    ["mcse", "MC error", 2],
    ["r_hat", "R-hat", 4],
    ["ess_bulk", "bulk ESS", 2],
    ["ess_tail", "tail ESS", 2],
  ]).filter(([key]) => key in first);
  const rows = Object.entries(posterior).map(([name, each]) => {
    // Enough digits to tell the quantiles of a narrow posterior apart.
    const digits = Math.min(12, Math.max(4, Math.ceil(Math.log10(Math.abs(each.mean / each.sd))) + 2 || 4));
    const quantiles = levels.map((level) => short(each.quantiles?.[level], digits));
    return [
      name,
      short(each.mean, digits),
      short(each.sd, 3),
      ...quantiles,
      ...diagnostics.map(([key, , most]) => short(each[key], most)),
    ];
  });
  const headers = [
    "name",
    "mean",
    "sd",
    ...levels.map((level) => percent(Number(level))),
    ...diagnostics.map(([, title]) => title),
  ];
  return table("Posterior", headers, rows);
}

/** @param {{name: string, values: number[]}[]} columns */
function pairs(columns) {
  const stride = Math.ceil((columns[0]?.values.length ?? 0) / MOST_DOTS);
  const all = columns.flatMap((up, index) => columns.slice(0, index).map((across) => ({ across, up })));
  return gallery("small charts", all, ({ across, up }) => {
    const order = [...across.values.keys()].filter((draw) => draw % stride === 0);
    order.sort((first, second) => across.values[first] - across.values[second]);
    const [x, y] = [across, up].map(({ values }) => order.map((draw) => values[draw]));
    /** @type {Layer} */
    const cloud = { label: "draws", colour: "filtered", mark: "cloud", x, y };
    return figure({ title: "", xLabel: across.name, yLabel: up.name, layers: [cloud], hidesLegend: true });
  });
}

/**
 * @param {[string, (Logarithm | null)[][]][]} traces each name's values by line and step
 * @param {string} line what a line is
 * @param {string} xLabel
 */
function traceCharts(traces, line, xLabel) {
  const companions = new Set();
  return gallery(
    "paired charts",
    traces.filter(([, lines]) => lines.length > 0),
    ([title, lines]) => {
      const layers = lines.slice(0, 32).map((values, index) => ({
        label: `${line} ${index + 1}`,
        colour: LINE_COLOURS[index % LINE_COLOURS.length],
        mark: /** @type {const} */ ("thin line"),
        x: values.map((_, step) => step + 1),
        y: values.map((value) => (typeof value === "number" ? value : null)),
      }));
      return figure({ title, layers, xLabel, companions, height: 180, hidesLegend: true });
    },
  );
}

/**
 * `draws` has the whole of one chain, and then the next.
 * @param {number[]} values
 * @param {number} chains
 */
function byChain(values, chains) {
  const length = Math.ceil(values.length / chains);
  return Array.from({ length: chains }, (_, chain) => values.slice(chain * length, (chain + 1) * length));
}

/** @param {Logarithm[]} values */
function batchChart(values) {
  const y = values.map((value) => (typeof value === "number" ? value : null));
  /** @type {Layer} */
  const dots = { label: "log-likelihood", colour: "filtered", mark: "dots", x: [...y.keys()], y };
  return figure({ title: "Log-likelihood", xLabel: "index in the batch", layers: [dots] });
}

/**
 * With a batch, each name has a value for each member, and so has the log-likelihood.
 * @param {Result} result
 */
function estimateTable({ estimate, log_likelihood: likelihood }) {
  if (!estimate) return null;
  const named = Object.entries(estimate);
  if (!Array.isArray(likelihood)) {
    return table(
      "Estimate",
      ["name", "value"],
      named.map(([name, value]) => [name, short(Number(value), 6)]),
    );
  }
  const rows = likelihood.map((value, index) => [
    String(index),
    ...named.map(([, values]) => short(Array.isArray(values) ? values[index] : values, 6)),
    logarithm(value),
  ]);
  return table("Estimate", ["index", ...Object.keys(estimate), "log-likelihood"], rows);
}

/** @param {Result} result */
export function parameterSections(result) {
  const { posterior = {}, draws = {}, chains, traces, log_likelihood } = result;
  const columns = drawColumns(draws);
  const histograms = gallery("small charts", columns, ({ name, values }) =>
    figure({ title: name, layers: [fittedHistogram(values)], startsAtZero: true, hidesLegend: true, height: 170 }),
  );
  const ofChains = chains
    ? traceCharts(
        columns.map(({ name, values }) => [name, byChain(values, chains)]),
        "chain",
        "draw",
      )
    : null;
  return [
    section("Posterior", "", posteriorTable(posterior), histograms),
    section("Estimate", "", estimateTable(result)),
    section(
      "Pairs",
      columns.length > MOST_PAIRED ? `Of the first ${MOST_PAIRED} parameters.` : "",
      pairs(columns.slice(0, MOST_PAIRED)),
    ),
    section("Traces", "A line for each chain. They should cover the same band.", ofChains),
    section(
      "Searches",
      "A line for each start. They should end together.",
      traceCharts(Object.entries(traces ?? {}), "start", "iteration"),
    ),
    section("Batch", "", Array.isArray(log_likelihood) && batchChart(log_likelihood)),
  ];
}
