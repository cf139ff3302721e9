// The benchmark of the GPU against the CPU.

import { figure } from "./chart.js";
import { h, section, table } from "./dom.js";
import { short } from "./format.js";

/**
 * @param {Cell[]} cells with the same number of filters
 * @param {"cpu" | "gpu"} backend
 * @returns {Layer[]}
 */
function rateLayer(cells, backend) {
  const timed = cells
    .filter((cell) => cell[backend] !== null)
    .sort((first, second) => first.particles - second.particles);
  const [x, y] = [timed.map((cell) => cell.particles), timed.map((cell) => cell[backend])];
  const colour = backend === "cpu" ? "filtered" : "forecast";
  return timed.length > 0 ? [{ label: backend.toUpperCase(), colour, mark: "joined dots", x, y }] : [];
}

/** @param {Sweeps["sweeps"][number]} sweep */
function sweepSection({ workload, cells }) {
  const charts = [...new Set(cells.map((cell) => cell.filters))].map((filters) => {
    const own = cells.filter((cell) => cell.filters === filters);
    return figure({
      title: filters === 1 ? "One filter" : `${filters} filters side by side`,
      layers: [...rateLayer(own, "cpu"), ...rateLayer(own, "gpu")],
      xLabel: "particles of each filter",
      yLabel: "particle-steps a second",
      isLogarithmic: true,
    });
  });
  const sorted = cells.toSorted(
    (first, second) => first.filters - second.filters || first.particles - second.particles,
  );
  const rows = sorted.map(({ particles, filters, cpu, gpu, equal }) => [
    String(particles),
    String(filters),
    ...[cpu, gpu].map((rate) => rate?.toExponential(2).replace("e+", "e") ?? "–"),
    short(cpu && gpu && gpu / cpu, 3),
    equal === null ? "–" : equal ? "yes" : "NO",
  ]);
  const headers = ["particles", "filters", "CPU", "GPU", "GPU / CPU", "same bits"];
  return section(
    workload,
    "",
    h("div", { className: "paired charts" }, charts),
    table(`Rates of ${workload}`, headers, rows),
  );
}

/** @param {Sweeps} figures */
export function sweepsView({ devices, sweeps }) {
  const [gpu] = devices.adapters;
  return h(
    "div",
    { className: "result" },
    h("p", { className: "note" }, `${devices.cpu} against ${gpu?.name ?? "no GPU"}`),
    gpu?.is_software &&
      h("p", { className: "warning" }, "This adapter runs on the CPU, so its timings say nothing of GPUs."),
    sweeps.map(sweepSection),
  );
}
