import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    rules: {
      curly: ["error", "multi-line"],
      eqeqeq: "error",
      "max-len": ["error", 100],
      "max-lines-per-function": ["error", 60],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      quotes: ["error", "double", { avoidEscape: true }],
      semi: "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names from the server must stay text: use textContent.",
        })),
      ],
    },
  },
  { files: ["daemon/web/**"], languageOptions: { globals: globals.browser } },
  {
    ignores: ["daemon/web/**"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
