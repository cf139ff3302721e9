// The bearer token: asked for when the server wants one, and kept until the tab closes.

import { h } from "../plots/dom.js";

const KEY = "motes token";

/** @type {Promise<void> | undefined} Requests that fail together share one question. */
let question;

export function token() {
  return sessionStorage.getItem(KEY);
}

export function askForToken() {
  question ??= new Promise((resolve) => {
    const input = h("input", {
      type: "password",
      required: true,
      pattern: " *[!-~]+ *",
      title: "Visible ASCII, with no spaces",
    });
    const form = h(
      "form",
      { method: "dialog" },
      h("h2", {}, "This server needs its token"),
      h("p", { className: "note" }, "It is the server's MOTES_TOKEN. This tab keeps it until you close it."),
      token() && h("p", { className: "error", role: "alert" }, "The server refused that token."),
      h("label", { className: "field" }, h("span", {}, "Token"), input),
      h("button", { className: "primary" }, "Go on"),
    );
    const dialog = h("dialog", { ariaLabel: "Token" }, form);
    dialog.addEventListener("close", () => {
      if (input.validity.valid) sessionStorage.setItem(KEY, input.value.trim());
      dialog.remove();
      question = undefined;
      resolve();
    });
    document.body.append(dialog);
    dialog.showModal();
  });
  return question;
}
