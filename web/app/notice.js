// Where a view shows what went wrong.

import { fill, h } from "../plots/dom.js";

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

export function notice() {
  const element = h("div", { role: "alert" });
  /** @param {unknown} [error] none clears it */
  const show = (error) => {
    const message = error === undefined ? "" : messageOf(error);
    // The same text again would be read out again.
    if (element.textContent !== message) fill(element, message && h("pre", { className: "error" }, message));
  };
  return { element, show };
}

/**
 * A button that shows its failure in a notice, and ignores a second press while it works.
 * @param {string} label
 * @param {ReturnType<typeof notice>} trouble
 * @param {() => unknown} act
 */
export function actionButton(label, trouble, act, className = "") {
  const button = h("button", { type: "button", className }, label);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    // Not `disabled`, which would drop the keyboard's focus.
    button.ariaDisabled = "true";
    trouble.show();
    try {
      await act();
    } catch (error) {
      trouble.show(error);
    }
    button.ariaDisabled = null;
  });
  return button;
}
