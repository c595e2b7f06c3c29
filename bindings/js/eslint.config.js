import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

// The paths are from the root of the repository, so that they reach the example page.
export default [
  { ignores: ["**/dist"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  ...typescript.configs.strictTypeChecked.map((it) => ({ ...it, files: ["**/*.ts"] })),
  { files: ["**/*.ts"], languageOptions: { parserOptions: { projectService: true } } },
];
