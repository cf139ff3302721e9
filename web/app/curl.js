// The command that submits the same job.

import { token } from "./token.js";

/** A longer job is better downloaded than pasted into a terminal. */
const MOST_INLINE = 20_000;

/**
 * @param {string} text the job as JSON
 * @param {string} file what its download is called
 */
export function curlCommand(text, file) {
  const address = new URL("v1/jobs?wait=600", document.baseURI).href.replaceAll("'", "%27");
  const authorization = token() ? ' -H "Authorization: Bearer $MOTES_TOKEN"' : "";
  const start = `curl '${address}' -H 'Content-Type: application/json'${authorization} --data-binary`;
  // The job is one line that starts with a brace, so nothing in it can end the document, and the quotes stop expansion.
  return text.length > MOST_INLINE
    ? { command: `${start} @${file}`, needsFile: true }
    : { command: `${start} @- <<'EOF'\n${text}\nEOF`, needsFile: false };
}
