// The tasks, methods and fields, as this server describes them.

import { get } from "./api.js";

/**
 * @param {string} name
 * @param {Schema} schema
 * @param {Record<string, Schema>} schemas
 * @returns {Field}
 */
function fieldOf(name, schema, schemas) {
  // An optional field is "this, or null".
  const own = schema.oneOf?.find((each) => each.type !== "null") ?? schema;
  const reference = own.$ref?.split("/").at(-1);
  const { type, items, enum: choices = [] } = reference ? schemas[reference] : own;
  const is = (/** @type {string} */ wanted) => [type].flat().includes(wanted);
  /** @type {[unknown, Field["kind"]][]} */
  const kinds = [
    [reference === "Source", "table"],
    [choices.length > 0, "choice"],
    [is("boolean"), "switch"],
    [is("array"), items?.type === "string" ? "names" : "list"],
    [is("string"), "text"],
    [is("object"), "object"],
  ];
  const kind = kinds.find(([holds]) => holds)?.[1] ?? "value";
  return { name, kind, choices, help: (schema.description ?? own.description ?? "").replaceAll("`", "") };
}

export async function loadCatalogue() {
  /** @type {[Variant[], Example[], {components: {schemas: Record<string, Schema>}}]} */
  const [variants, examples, { components }] = await Promise.all([
    get("v1/tasks"),
    get("v1/examples"),
    get("openapi.json"),
  ]);
  const properties = Object.entries(components.schemas.Job.properties ?? {});
  const fields = properties.map(([name, schema]) => fieldOf(name, schema, components.schemas));
  /** @param {string} task */
  const methodsOf = (task) => variants.flatMap((each) => (each.task === task && each.method ? [each.method] : []));
  /**
   * The fields that a job may have, with this method or else the default one.
   * @param {string} task
   * @param {string} [method]
   */
  const fieldsOf = (task, method) => {
    const own = variants.filter((each) => each.task === task);
    return (own.find((each) => each.method === method) ?? own[0]).fields;
  };
  return { tasks: [...new Set(variants.map(({ task }) => task))], examples, fields, methodsOf, fieldsOf };
}

/** @typedef {Awaited<ReturnType<typeof loadCatalogue>>} Catalogue */
