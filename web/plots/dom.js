// Builds elements. Strings only ever become text nodes, so users' text stays text.

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[K], number>>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, children);
  return element;
}

/**
 * Replaces what an element holds.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  /** @type {(child: Child) => (Node | string)[]} */
  const flat = (child) => (Array.isArray(child) ? child.flatMap(flat) : child ? [child] : []);
  element.replaceChildren(...flat(children));
}

/**
 * The first cell of each row is its header. A wide table scrolls by itself.
 * @param {string} label
 * @param {string[]} headers
 * @param {Child[][]} rows
 */
export function table(label, headers, rows) {
  const head = h("tr", {}, ...headers.map((header) => h("th", { scope: "col" }, header)));
  const body = rows.map(([name, ...cells]) =>
    h("tr", {}, h("th", { scope: "row" }, name), ...cells.map((cell) => h("td", {}, cell))),
  );
  const whole = h("table", {}, h("thead", {}, head), h("tbody", {}, body));
  return h("div", { className: "table", tabIndex: 0, role: "region", ariaLabel: label }, whole);
}

/**
 * The first few of `items`, and a button for more: a model may have thousands of states.
 * @template T
 * @param {string} className
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} build
 */
export function gallery(className, items, build) {
  const AT_ONCE = 12;
  if (items.length === 0) return null;
  const shown = h("div", { className });
  const more = h("button", { type: "button", onclick: () => extend()[0]?.focus() });
  const extend = () => {
    const added = items.slice(shown.childElementCount, shown.childElementCount + AT_ONCE).map(build);
    shown.append(...added);
    more.textContent = `Show more (${items.length - shown.childElementCount} left)`;
    more.hidden = shown.childElementCount === items.length;
    return added;
  };
  extend();
  return h("div", {}, shown, more);
}

/**
 * Nothing, if it would be empty.
 * @param {string} title
 * @param {string} note
 * @param {(HTMLElement | null | undefined | false)[]} parts
 */
export function section(title, note, ...parts) {
  return (
    parts.some(Boolean) && h("section", {}, h("h2", {}, title), note && h("p", { className: "note" }, note), parts)
  );
}
