// The view that times the form's job on both back ends. Its runs are ordinary jobs, under the server's limits.

import { fill, h } from "../plots/dom.js";
import { sweepsView } from "../plots/sweeps.js";
import { follow, get, post, request } from "./api.js";
import { actionButton, notice } from "./notice.js";

const PARTICLES = [256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304];
const FILTERS = [1, 64];
/** A run that would take longer is left out. */
const PATIENCE_SECONDS = 2;

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
async function runAndForget(job, signal) {
  signal.throwIfAborted();
  const { id } = await post("v1/jobs", job);
  try {
    const { result, error } = await follow(id, signal);
    if (!result?.run) throw new Error(error?.message);
    return { seconds: result.run.seconds, value: result.log_likelihood };
  } finally {
    await request(`v1/jobs/${id}`, { method: "DELETE" });
  }
}

/**
 * Gives each cell as it is measured, the smallest first.
 * @param {Job} job
 * @param {number} rows
 * @param {("cpu" | "gpu")[]} backends
 * @param {AbortSignal} signal
 */
async function* sweep(job, rows, backends, signal) {
  const grid = FILTERS.flatMap((filters) => PARTICLES.map((particles) => ({ particles, filters })));
  grid.sort((first, second) => first.particles * first.filters - second.particles * second.filters);
  const best = { cpu: 0, gpu: 0 };
  for (const { particles, filters } of grid) {
    /** @type {Cell} */
    const cell = { particles, filters, cpu: null, gpu: null, equal: null };
    const steps = particles * filters * rows;
    const values = [];
    for (const backend of backends.filter((each) => !best[each] || steps / best[each] <= PATIENCE_SECONDS)) {
      const run = () => runAndForget({ ...job, backend, particles, replicates: filters }, signal);
      // A driver may leave some of its compiling to the first run of a kernel.
      if (backend === "gpu") await run();
      const { seconds, value } = await run();
      cell[backend] = steps / seconds;
      best[backend] = Math.max(best[backend], steps / seconds);
      values.push(value);
    }
    if (values.length > 0) yield { ...cell, equal: values.length === 2 ? values[0] === values[1] : null };
  }
}

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 * @param {import("./draft.js").Draft} draft
 */
export async function showBenchmark(main, signal, draft) {
  /** @type {Inventory} */
  const devices = await get("v1/devices", signal);
  const [trouble, plots, state] = [
    notice(),
    h("div", {}, sweepsView({ devices, sweeps: [] })),
    h("span", { role: "status" }),
  ];
  let stopper = new AbortController();
  const stop = h("button", { type: "button", hidden: true, onclick: () => stopper.abort() }, "Stop");

  async function measure() {
    const rows = await draft.check();
    const { model, data, inputs, constants, columns, params, t0, time_step, precision, resample_threshold } =
      await draft.job();
    const job = {
      task: "likelihood",
      model,
      data,
      inputs,
      constants,
      columns,
      params,
      t0,
      time_step,
      precision,
      resample_threshold,
      seed: 1,
    };
    stopper = new AbortController();
    const [cells, either] = [/** @type {Cell[]} */ ([]), AbortSignal.any([signal, stopper.signal])];
    [stop.hidden, state.textContent] = [false, "Measuring…"];
    try {
      for await (const cell of sweep(job, rows, devices.adapters.length > 0 ? ["cpu", "gpu"] : ["cpu"], either)) {
        cells.push(cell);
        fill(plots, sweepsView({ devices, sweeps: [{ workload: `The likelihood of ${rows} rows`, cells }] }));
      }
    } catch (error) {
      if (!either.aborted) throw error;
    } finally {
      [stop.hidden, state.textContent] = [true, ""];
    }
    state.textContent = either.aborted ? "Stopped." : "Done.";
  }

  fill(
    main,
    h("h1", {}, "GPU against CPU"),
    h(
      "p",
      {},
      "This times the likelihood of the model, data and parameters under ",
      h("a", { href: "#/" }, "New job"),
      `, at growing sizes, until a run would take over ${PATIENCE_SECONDS} s. Other jobs slow it down.`,
    ),
    h("div", { className: "bar" }, actionButton("Measure", trouble, measure, "primary"), stop, state),
    trouble.element,
    plots,
  );
}
