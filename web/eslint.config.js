import js from "@eslint/js";
import globals from "globals";

// Users' text stays text only as long as nothing parses a string as markup.
const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc", "setHTMLUnsafe"];

export default [
  { ignores: ["vendor"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-syntax": ["error", ...markup.map((name) => `Identifier[name="${name}"]`)],
    },
  },
  {
    // `src/web/report.rs` joins these into one module, by dropping their imports.
    files: ["plots/*.js"],
    rules: { "no-restricted-imports": ["error", { patterns: ["../*"] }] },
  },
  { files: ["tests/*.js"], languageOptions: { globals: globals.node } },
];
