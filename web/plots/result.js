// The whole of a result: its headline figures, its warnings, and whatever parts it has.

import { courseSections } from "./courses.js";
import { h } from "./dom.js";
import { duration, logarithm, short } from "./format.js";
import { parameterSections } from "./parameters.js";

/** @param {Logarithm[]} values */
function bestOfBatch(values) {
  const size = (/** @type {Logarithm} */ value) => (typeof value === "number" ? value : -Infinity);
  const best = values.reduce(
    (/** @type {number} */ best, value, index) => (size(value) > size(values[best]) ? index : best),
    0,
  );
  return `${logarithm(values[best])} at index ${best}`;
}

/** @param {Result} result */
function headlines(result) {
  const { converged, log_likelihood: likelihood, log_evidence: evidence, run } = result;
  /** @type {[string, string | false | undefined][]} */
  const figures = [
    ["Converged", converged !== undefined && (converged ? "yes" : "no")],
    [
      "Log-likelihood",
      likelihood !== undefined && !Array.isArray(likelihood) && logarithm(likelihood, result.log_likelihood_se),
    ],
    ["Best log-likelihood", Array.isArray(likelihood) && bestOfBatch(likelihood)],
    ["Log-evidence", evidence !== undefined && logarithm(evidence, result.log_evidence_se)],
    ["Rows", result.time?.length.toString()],
    ["Particles", result.particles?.toString()],
    ["Accepted", result.acceptance !== undefined && `${short(100 * result.acceptance, 2)}%`],
    ["Computed in", run && duration(run.seconds)],
  ];
  const items = figures.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return [
    h("dl", { className: "headlines" }, items),
    run && h("p", { className: "note" }, `${run.device}, ${run.precision}, seed ${run.seed}`),
  ];
}

/**
 * @param {Result} result
 * @param {Observed} observed
 */
export function resultView(result, observed) {
  const warnings = (result.warnings ?? []).map((warning) => h("pre", { className: "warning" }, warning));
  const parts = [headlines(result), warnings, parameterSections(result), courseSections(result, observed)];
  return h("div", { className: "result" }, parts);
}
