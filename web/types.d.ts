// What the server sends, and what the modules pass to each other.

/** `vendor/uPlot.iife.min.js` defines the global `uPlot`. */
type Plot = import("uplot");

type Child = Node | string | false | null | undefined | Child[];
type Numbers = (number | null)[];
type Logarithm = number | "-inf";
type Nested = number | Nested[];

interface Series {
  mean: Numbers;
  sd: Numbers;
  quantiles: Record<string, Numbers>;
  pit?: Numbers;
}

interface Posterior {
  mean: number;
  sd: number;
  quantiles?: Record<string, number>;
  mcse?: number;
  r_hat?: number;
  ess_bulk?: number;
  ess_tail?: number;
}

interface Result {
  warnings?: string[];
  converged?: boolean;
  log_likelihood?: Logarithm | Logarithm[];
  log_likelihood_se?: number | null | Numbers;
  log_evidence?: Logarithm;
  log_evidence_se?: number;
  particles?: number;
  acceptance?: number;
  chains?: number;
  time?: number[];
  dates?: string[];
  ess?: Numbers;
  log_likelihood_increments?: Numbers;
  distinct_ancestors?: Numbers;
  history?: Record<string, Numbers>;
  filtered?: Record<string, Series>;
  predicted?: Record<string, Series>;
  smoothed?: Record<string, Series>;
  forecast?: Record<string, Series>;
  simulated?: Record<string, Numbers[]>;
  paths?: Record<string, Numbers[]>;
  posterior?: Record<string, Posterior>;
  draws?: Record<string, Nested[]>;
  estimate?: Record<string, number | number[]>;
  traces?: Record<string, (Logarithm | null)[][]>;
  run?: { seed: number; backend: string; device: string; precision: string; seconds: number };
}

interface Observed {
  time: number[] | null;
  time_step: number | null;
  has_dates: boolean;
  columns: Record<string, Numbers>;
}

interface Inventory {
  cpu: string;
  adapters: { name: string; is_software: boolean }[];
}

/** The rates are particle-steps a second. */
interface Cell {
  particles: number;
  filters: number;
  cpu: number | null;
  gpu: number | null;
  equal: boolean | null;
}

interface Sweeps {
  devices: Inventory;
  sweeps: { workload: string; cells: Cell[] }[];
}

/** One thing on a chart. `x` ascends. */
interface Layer {
  label: string;
  colour: string;
  x: number[];
  y: Numbers;
  /** By default a line. A `cloud` is dots that may pile up. */
  mark?: "dots" | "cloud" | "bars" | "dashes" | "joined dots" | "thin line";
  /** Pairs of a low and a high edge, the widest first. */
  bands?: [Numbers, Numbers][];
  /** More lines of the same kind, which share its entry in the legend. */
  siblings?: Numbers[];
}

interface Chart {
  title: string;
  layers: Layer[];
  xLabel?: string;
  yLabel?: string;
  /** `x` is days since 1970. */
  hasDates?: boolean;
  isLogarithmic?: boolean;
  startsAtZero?: boolean;
  height?: number;
  hidesLegend?: boolean;
  /** The charts that zoom with it, which it joins. */
  companions?: Set<Plot>;
}

type Job = { task: string; model: string } & Record<string, unknown>;

interface JobRecord {
  id: string;
  task: string;
  status: "queued" | "running" | "succeeded" | "failed" | "cancelled";
  created_at: string;
  started_at?: string;
  finished_at?: string;
  progress?: { fraction: number; row?: number; ess?: number; moves?: number };
  error?: { code: string; message: string };
  result?: Result;
}

interface Variant {
  task: string;
  method: string | null;
  fields: string[];
}

interface Example {
  name: string;
  title: string;
  files: string[];
  commands: string[];
  notes: string;
}

interface Checked {
  parameters: string[];
  without_prior: string[];
  states: string[];
  observations: string[];
  wanted: string[];
  warnings: string[];
  data: { rows: number; first_time: string; last_time: string; columns: { name: string; header: string }[] } | null;
}

interface Schema {
  $ref?: string;
  type?: string | string[];
  enum?: string[];
  oneOf?: Schema[];
  items?: Schema;
  description?: string;
  properties?: Record<string, Schema>;
}

/** A field of a job, as the form asks for it. */
interface Field {
  name: string;
  help: string;
  kind: "switch" | "choice" | "list" | "names" | "table" | "text" | "object" | "value";
  choices: string[];
}

/** The part of the form that holds one field. */
interface Control {
  element: HTMLElement;
  /** `undefined` leaves the field out. */
  get(): unknown;
  set(value: unknown): void;
}
