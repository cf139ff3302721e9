// One chart: layers in, a figure out. It follows its width, and zooms by mouse or by keyboard.

import { align } from "./align.js";
import { DAY, axesOf, scalesOf, themed, wholeRange } from "./axes.js";
import { h } from "./dom.js";
import { isoDate, short } from "./format.js";
import { isDotted, paintMarks } from "./marks.js";

/**
 * @param {Layer} layer
 * @param {number[]} rows its own row at each x of the chart
 * @returns {import("uplot").Series}
 */
function seriesOf(layer, rows) {
  const { label, mark, bands = [] } = layer;
  const colour = () => themed(layer.colour);
  /** @type {import("uplot").Series} */
  const series = {
    label,
    stroke: colour,
    width: mark === "thin line" || layer.x.length > 2000 ? 0.75 : 1.5,
    alpha: layer.siblings?.length ? 0.8 : 1,
    dash: mark === "dashes" ? [6, 4] : [],
    points: { show: mark === "joined dots" || (!mark && layer.x.length === 1), fill: colour },
    value(_plot, value, _series, index) {
      const edges = bands[0]?.map((edge) => short(edge[rows[index ?? -1]]));
      return typeof value !== "number" ? "" : edges ? `${short(value)} (${edges.join(" to ")})` : short(value);
    },
  };
  if (mark === "bars") return { ...series, width: 0, fill: colour, paths: uPlot.paths.bars?.({ size: [0.92] }) };
  return isDotted(layer) ? { ...series, class: "dotted", fill: colour, paths: () => null } : series;
}

/**
 * @param {Chart} chart
 * @param {HTMLElement} holder
 */
function startPlot(chart, holder) {
  const { layers, hasDates, companions } = chart;
  const { x, rows } = align(layers);
  // The siblings come after all layers, so that layer i is series i + 1.
  const lines = [
    ...layers.map(({ y }, owner) => ({ y, owner })),
    ...layers.flatMap(({ siblings = [] }, owner) => siblings.map((y) => ({ y, owner }))),
  ];
  const series = lines.map(({ owner }, index) => ({
    ...seriesOf(layers[owner], rows[owner]),
    ...(index === owner ? {} : { class: "sibling" }),
  }));
  /** @param {Plot} plot */
  const shownLayers = (plot) => layers.filter((_, index) => plot.series[index + 1].show);
  /** @param {number | null} at */
  const place = (at) => (at === null ? "" : hasDates ? isoDate(at / DAY) : `at ${short(at, 8)}`);
  /** @type {import("uplot").Options} */
  const options = {
    width: holder.clientWidth,
    height: chart.height ?? 220,
    padding: [8, hasDates ? 36 : 24, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    series: [{ label: "at", class: "place", value: (_, at) => place(at) }, ...series],
    scales: scalesOf(chart, x, shownLayers),
    axes: axesOf(chart),
    legend: { show: !chart.hidesLegend },
    cursor: { show: !chart.hidesLegend, y: false, points: { show: false } },
    hooks: {
      drawAxes: [(plot) => shownLayers(plot).forEach((layer) => paintMarks(plot, layer, themed(layer.colour)))],
      setSeries: [
        (plot, changed, { show }) =>
          lines.forEach(({ owner }, index) => {
            if (owner + 1 === changed && index !== owner && show !== undefined) plot.setSeries(index + 1, { show });
          }),
      ],
      setScale: [(plot, key) => key === "x" && companions && zoomAlike(plot, companions)],
    },
  };
  const values = lines.map(({ y, owner }) => rows[owner].map((row) => y[row]));
  const plot = new uPlot(options, [x, ...values], holder);
  if (!chart.hidesLegend) listenToKeys(plot, holder, wholeRange(chart, x));
  return plot;
}

/**
 * Only the chart in use leads, or they would chase each other.
 * @param {Plot} leader
 * @param {Set<Plot>} companions
 */
function zoomAlike(leader, companions) {
  const { min, max } = leader.scales.x;
  if (min === undefined || max === undefined || !leader.root.parentElement?.contains(document.activeElement)) return;
  for (const other of companions) if (other !== leader) other.setScale("x", { min, max });
}

/**
 * @param {Plot} plot
 * @param {HTMLElement} holder
 * @param {{min: number, max: number}} whole
 */
function listenToKeys(plot, holder, whole) {
  /** @type {Record<string, [number, number]>} The zoom, and the shift in widths. */
  const moves = {
    "+": [0.5, 0],
    "=": [0.5, 0],
    "-": [2, 0],
    ArrowLeft: [1, -0.25],
    ArrowRight: [1, 0.25],
    0: [Infinity, 0],
  };
  holder.tabIndex = 0;
  holder.addEventListener("pointerdown", () => holder.focus({ preventScroll: true }));
  holder.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(moves, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const [[zoom, shift], { min = 0, max = 1 }] = [moves[event.key], plot.scales.x];
    const width = Math.min((max - min) * zoom, whole.max - whole.min);
    const wanted = (min + max) / 2 + (shift - 0.5) * width;
    const start = Math.max(whole.min, Math.min(wanted, whole.max - width));
    plot.setScale("x", { min: start, max: start + width });
  });
  for (const entry of holder.querySelectorAll(".u-series:not(.place, .sibling) > th")) {
    if (!(entry instanceof HTMLElement)) continue;
    Object.assign(entry, { tabIndex: 0, role: "button", title: "Hide or show" });
    entry.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      entry.click();
    });
  }
}

/** @param {Chart} given */
export function figure(given) {
  const inSeconds = (/** @type {Layer} */ layer) => ({ ...layer, x: layer.x.map((days) => days * DAY) });
  const chart = given.hasDates ? { ...given, layers: given.layers.map(inSeconds) } : given;
  const name = chart.title || `${chart.yLabel} against ${chart.xLabel}`;
  const holder = h("div", { className: "chart", role: "group", ariaLabel: `Chart of ${name}` });
  /** @type {Plot | undefined} */
  let plot;
  const observer = new ResizeObserver(() => {
    if (!holder.isConnected) {
      // uPlot listens to the window, which would keep it and its data for ever.
      plot?.destroy();
      return observer.disconnect();
    }
    if (holder.clientWidth === 0 || holder.clientWidth === plot?.width) return;
    if (plot) return plot.setSize({ width: holder.clientWidth, height: plot.height });
    plot = startPlot(chart, holder);
    chart.companions?.add(plot);
  });
  // Its height follows from the plot, and the observer must not see a change that it made.
  const ruler = h("div", { className: "ruler" });
  observer.observe(ruler);
  return h("figure", { tabIndex: -1 }, chart.title && h("figcaption", {}, chart.title), ruler, holder);
}
