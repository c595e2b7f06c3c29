// Sends every case with results through the package, and compares what it gives.
//
//     node tests/agrees.js LIST...
//
// A list has one case on each line, as JSON, and may be gzipped.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

import { compile } from "netc";

/** JSON would round a long integer, so it becomes a string. */
function parse(line) {
  const quote = (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token);
  return JSON.parse(line.replace(/"(?:[^"\\]+|\\.)*"|-?\d[\d.eE+-]*/g, quote));
}

function number(spelled) {
  return { inf: Infinity, "-inf": -Infinity }[spelled] ?? Number(spelled);
}

function halfOf(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
}

const HALVES = Array.from({ length: 1 << 16 }, (_, bits) => halfOf(bits));

function nearestHalf(x) {
  const distance = (bits) => (Object.is(HALVES[bits], x) ? -1 : Math.abs(HALVES[bits] - x));
  return HALVES.reduce((best, _, bits) => (distance(bits) < distance(best) ? bits : best), 0);
}

function tensor({ dtype, shape, data }) {
  const other = { bool: "uint8", float16: "uint16", complex64: "float32", complex128: "float64" };
  const held = other[dtype] ?? dtype;
  const name = `${/int64/.test(held) ? "Big" : ""}${held[0].toUpperCase()}${held.slice(1)}Array`;
  const numbers = data.flat().map(/int64/.test(held) ? BigInt : number);
  const elements = dtype === "float16" ? numbers.map(nearestHalf) : numbers;
  return { dtype, shape, data: globalThis[name].from(elements) };
}

function compare(name, ours, want, { rtol = 1e-4, atol = 1e-5 }) {
  assert.deepEqual([name, ours?.dtype, ours?.shape], [name, want.dtype, want.shape]);
  if (!/float|complex/.test(want.dtype)) return assert.deepEqual(ours.data, want.data, name);
  const values = ({ data }) => (want.dtype === "float16" ? Array.from(data, halfOf) : data);
  const found = values(ours);
  values(want).forEach((x, at) => {
    const isNear = Number.isFinite(x) && Math.abs(found[at] - x) <= atol + rtol * Math.abs(x);
    assert(isNear || Object.is(found[at], x), `${name}[${at}] is ${found[at]}, not ${x}`);
  });
}

async function check(it) {
  const { entry, files } = it;
  const program = await compile(it.source, {
    name: `program.${it.dialect}`,
    entry,
    files,
    seed: 0,
  });
  const inputs = Object.entries(it.inputs ?? {}).map(([name, spelled]) => [name, tensor(spelled)]);
  let printed = "";
  const results = program.run(Object.fromEntries(inputs), { print: (text) => (printed += text) });
  program.free();
  for (const [name, want] of Object.entries(it.outputs)) {
    compare(name, results[name], tensor(want), it);
  }
  for (const text of it.printed ?? []) {
    assert(printed.includes(text), `${JSON.stringify(text)} is not printed in its place`);
    printed = printed.slice(printed.indexOf(text) + text.length);
  }
}

let [passed, failed] = [0, 0];
for (const path of process.argv.slice(2)) {
  const text = (
    path.endsWith(".gz") ? gunzipSync(readFileSync(path)) : readFileSync(path)
  ).toString();
  const cases = text
    .split("\n")
    .filter((line) => line.trim())
    .map(parse);
  for (const it of cases.filter((it) => it.source && it.outputs)) {
    try {
      await check(it);
      passed += 1;
    } catch (error) {
      console.log(`FAIL ${it.name} ${error.message}`);
      failed += 1;
    }
  }
}
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed || !passed ? 1 : 0;
