// Requests to the server. Paths are relative, so that a proxy may serve the page under a prefix.

import { askForToken, token } from "./token.js";

export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} options
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  const sent = token();
  const headers = { ...options.headers, ...(sent ? { Authorization: `Bearer ${sent}` } : {}) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    options.signal?.throwIfAborted();
    throw new Refusal({ code: "unavailable", message: "the server cannot be reached" });
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (token() === sent) await askForToken();
    return request(path, options);
  }
  // A proxy's error is not in the server's form.
  const other = {
    code: response.status > 501 ? "unavailable" : "other",
    message: `the server answered ${response.status}`,
  };
  throw new Refusal((await response.json().catch(() => null))?.error ?? other);
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function get(path, signal) {
  return (await request(path, { signal })).json();
}

/**
 * @param {string} path
 * @param {Job | Blob} [content]
 */
export async function post(path, content) {
  const [type, body] = content instanceof Blob ? ["octet-stream", content] : ["json", JSON.stringify(content)];
  return (await request(path, { method: "POST", headers: { "Content-Type": `application/${type}` }, body })).json();
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** @param {JobRecord} record */
export function hasEnded({ status }) {
  return status !== "queued" && status !== "running";
}

/**
 * Waits for a job's end, through a restart of the server too. It asks again and again, since an `EventSource` cannot
 * send the token.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(news: JobRecord | Refusal) => void} report
 * @returns {Promise<JobRecord>}
 */
export async function follow(id, signal, report = () => {}) {
  for (let wait = 0; ; wait = 0.5) {
    try {
      const record = await get(`v1/jobs/${id}?wait=${wait}`, signal);
      if (hasEnded(record)) return record;
      report(record);
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== "unavailable") throw error;
      report(error);
      await pause(1000);
    }
  }
}
