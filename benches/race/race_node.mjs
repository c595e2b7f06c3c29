// Node's side of race_node.py. It prints the milliseconds of each run.

import { readFileSync, writeFileSync } from "node:fs";

import { compile } from "../../bindings/js/dist/index.js";

const [file, folder, layout, runs] = process.argv.slice(2);
const inputs = JSON.parse(layout);
for (const [name, input] of Object.entries(inputs)) {
  const held = input.dtype.replace("bool", "uint8").replace("complex128", "float64");
  const array = `${/int64/.test(held) ? "Big" : ""}${held[0].toUpperCase()}${held.slice(1)}Array`;
  input.data = new globalThis[array](new Uint8Array(readFileSync(`${folder}/${name}.in`)).buffer);
}
const program = await compile(readFileSync(file, "utf8"), { entry: "main" });
const times = [];
let results;
while (times.length < Number(runs)) {
  const start = performance.now();
  results = program.run(inputs);
  times.push(performance.now() - start);
}
for (const [name, { data }] of Object.entries(results))
  writeFileSync(`${folder}/${name}.out`, data);
console.log(JSON.stringify(times));
