// An example as a job: that of its first command line.

import { request } from "./api.js";
import { parseField, parseValue } from "./values.js";

/**
 * Its tables are files, as if the user had dropped them.
 * @param {Example} example
 * @param {import("./catalogue.js").Catalogue} catalogue
 */
export async function exampleJob({ name, files, commands }, { tasks, fields }) {
  const folder = `examples/${name}/`;
  /** @param {string} path */
  const fetched = async (path) => new File([await (await request(path)).blob()], path.slice(folder.length));
  const byEnding = [/\.ssm$/, /\.(csv|xlsx)$/].flatMap((ending) => files.find((file) => ending.test(file)) ?? []);
  const lines = commands.map((line) =>
    line
      .replace(/ #.*|['"]/g, "")
      .trim()
      .split(/\s+/)
      .slice(1),
  );
  const [task, model, ...words] = lines.find(([verb]) => tasks.includes(verb)) ?? [
    "fit",
    ...byEnding.map((file) => folder + file),
  ];

  // One-step predictions are what put bands round the data.
  /** @type {Job} */
  const job = { task, model: await (await fetched(model)).text(), predicted: true };
  if (words[0]?.startsWith(folder)) words.unshift("--data");
  for (const [index, word] of words.entries()) {
    const flag = { "--set": "params", "--column": "columns" }[word] ?? word.slice(2).replaceAll("-", "_");
    const [field, text] = [word.startsWith("--") && fields.find((each) => each.name === flag), words[index + 1]];
    if (!field) continue;
    const [, key, value] = /^(.+?)=(.*)$/.exec(text) ?? [];
    if (field.kind === "switch") job[flag] = true;
    else if (key) job[flag] = { ...(job[flag] ?? {}), [key]: flag === "columns" ? value : parseValue(value) };
    else if (field.kind === "table") job[flag] = text.startsWith(folder) ? await fetched(text) : undefined;
    else job[flag] = parseField(field.kind, text.startsWith(folder) ? await (await fetched(text)).text() : text);
  }
  return job;
}
