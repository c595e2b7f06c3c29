// Compiles and runs off the page's thread, so that typing never waits.

import { compile, NetcError } from "../../bindings/js/dist/index.js";

/** @typedef {{source: string, inputs: string}} Job */
/** @typedef {{text: string, place?: import("../../bindings/js/dist/index.js").Place, svg?: string}} Answer */

const MOST_SHOWN = 50;
const MOST_PRINTED = 10_000;

/** @param {[string, import("../../bindings/js/dist/index.js").Tensor]} result */
function spelled([name, { dtype, shape, data }]) {
  const values = data.subarray(0, MOST_SHOWN).join(", ") + (data.length > MOST_SHOWN ? ", …" : "");
  return `${name}: ${dtype}[${shape.join(", ")}] = ${shape.length ? `[${values}]` : values}\n`;
}

/** @param {Job} job @returns {Promise<Answer>} */
async function answer({ source, inputs }) {
  let text = "";
  let program, svg;
  try {
    program = await compile(source);
    const values = JSON.parse(inputs);
    try {
      svg = program.toSvg(values);
    } catch {
      // The run says what is wrong, if anything is.
    }
    text = program.warnings.map((it) => `${it.text}\n`).join("");
    /** @param {string} line */
    const print = (line) => void (text += text.length < MOST_PRINTED ? line : "");
    const results = program.run(values, { timeout: 2000, memoryLimit: 500e6, print });
    return { text: text + Object.entries(results).map(spelled).join(""), svg };
  } catch (error) {
    if (!(error instanceof NetcError)) return { text: text + String(error), svg };
    const place = error.reports.find((it) => it.severity === "error")?.place;
    return { text: text + error.message, place, svg };
  } finally {
    program?.free();
  }
}

onmessage = async (event) => postMessage(await answer(event.data));
