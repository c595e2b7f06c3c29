import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { compile, load, NetcError } from "netc";

const python = (body, parameters = "") =>
  compile(`import numpy as np\ndef main(${parameters}):\n    ${body}\n`);
const def = (source, options) => compile(source, { name: "program.def", ...options });
const kind = (expected) => (error) => error instanceof NetcError && error.kind === expected;

test("the guide's examples print what they say", () => {
  const page = readFileSync(`${process.env.NETC_ROOT}/docs/guides/javascript.md`, "utf8");
  const script = Array.from(page.matchAll(/```js\n(.*?)```/gs), (it) => it[1]).join("\n");
  const stated = Array.from(
    script.matchAll(/console\.log\(.*\); \/\/ (.*)/g),
    (it) => `${it[1]}\n`,
  );
  const printed = execFileSync(process.execPath, ["--input-type=module"], { input: script });
  assert(stated.length > 2);
  assert.equal(printed.toString(), stated.join(""));
});

test("each form of input keeps its numbers", async () => {
  const same = await python("return x", "x");
  const through = (x) => same.run({ x }).out;
  const bytes = new Uint8Array([9, 1, 2, 9]).subarray(1, 3);
  assert.deepEqual(through(bytes), { dtype: "uint8", shape: [2], data: Uint8Array.of(1, 2) });
  assert.deepEqual(through(2n ** 62n + 1n).data, BigInt64Array.of(2n ** 62n + 1n));
  assert.deepEqual(through(3), { dtype: "float64", shape: [], data: Float64Array.of(3) });
  assert.deepEqual(through([[true], [false]]).shape, [2, 1]);
  const complex = { dtype: "complex64", shape: [1], data: Float32Array.of(1, -2) };
  assert.deepEqual(through(complex), complex);
  assert.deepEqual(through({ dtype: "bool", shape: [1], data: Uint8Array.of(7) }).data[0], 1);

  const nested = await python("return p['w'][1] * len(range(n))", "p, n");
  assert.deepEqual(nested.run({ p: { w: [1, 2.5] }, n: 2n }).out.data, Float64Array.of(5));
  const stated = await def("def main(n: int32) -> (m):\n    m = n + 1");
  assert.deepEqual(stated.run({ n: 2 }).m.data, Int32Array.of(3));
  assert.throws(() => stated.run({ n: 2.5 }), NetcError);
});

test("a bad input is named, and spoils nothing", async () => {
  const same = await python("return x", "x");
  const data = new Float32Array(3);
  const bad = ["text", null, 2n ** 63n, [1, undefined], new DataView(data.buffer)];
  bad.push(
    { shape: [2, 2], data },
    { shape: [-3, -1], data },
    { dtype: "int32", shape: [3], data },
  );
  for (const x of bad) assert.throws(() => same.run({ x }), /`x/);
  assert.throws(() => same.run({ y: 1 }), NetcError);
  assert.throws(() => same.run({ x: 1 }, { timeout: NaN }), /`timeout`/);
  await assert.rejects(load(Uint8Array.of(255, 255, 255)), NetcError);
  await assert.rejects(compile(undefined), /`source`/);
  assert.equal(same.run({ x: 1 }).out.data[0], 1);
});

test("an error has its kind and its place", async () => {
  const program = await python("return x[5]", "x");
  assert.throws(
    () => program.run({ x: [1, 2] }),
    (error) => kind("Index")(error) && error.reports[0].place.line === 3,
  );
  await assert.rejects(def("def main(x):\n    return nope(x)"), ({ reports: [{ place }] }) => {
    assert.deepEqual(place, {
      file: "program.def",
      line: 2,
      column: 12,
      endLine: 2,
      endColumn: 16,
    });
    return true;
  });
});

test("a time limit ends each kind of long run", async () => {
  const bodies = [
    "while x > 0: x += 1.0",
    "for i in range(10**15): x = x * 0.5 + i",
    "for i in range(10**9):\n        for j in range(i % 7, 50000): x = x * 0.5 + j",
    "x = np.full((3000, 3000), x)\n    for _ in range(999): x = x @ x",
  ];
  for (const body of bodies) {
    const program = await python(`${body}\n    return x`, "x");
    assert.throws(() => program.run({ x: 1 }, { timeout: 100 }), kind("TimedOut"));
  }
  const short = await python("while x > 0: x -= 1.0\n    return x", "x");
  assert.throws(() => short.run({ x: 1e300 }, { timeout: 50 }), kind("TimedOut"));
  assert.equal(short.run({ x: 1e6 }).out.data[0], 0);
});

test("a size or a position past 32 bits is not cut short", async () => {
  const huge = { n: 2n ** 32n + 1n };
  for (const n of ["n", "(2**32 + 1)"]) {
    const bodies = [
      `np.zeros(${n})`,
      `np.arange(3)[${n}]`,
      `np.arange(3)[np.array([${n}])]`,
      `[float(i) for i in range(n % 7)][${n}]`,
      `np.ones(1).reshape(${n})`,
      `np.sort(np.broadcast_to(1.0, ${n}))`,
      `np.ones((${n}, 2)) @ np.ones(2)`,
      `np.array([1.0] * ${n})`,
    ];
    for (const body of bodies) {
      const run = async () => (await python(`return ${body}`, "n")).run(huge, { memoryLimit: 1e7 });
      await assert.rejects(
        run,
        (error) => error instanceof NetcError && error.kind !== "Internal",
        body,
      );
    }
  }
  const large = await python("return np.sort(np.arange(n))", "n");
  assert.throws(() => large.run({ n: 10n ** 6n }, { memoryLimit: 1e5 }), kind("Memory"));
});

test("the elementary functions keep their digits with no fused multiply-add", async () => {
  const functions = [
    ["np.exp(x)", Math.exp, 80],
    ["np.expm1(x)", Math.expm1, 80],
    ["np.log(np.abs(x))", (x) => Math.log(Math.abs(x)), 1e30],
    ["np.log1p(np.abs(x))", (x) => Math.log1p(Math.abs(x)), 1e30],
    ["np.tanh(x)", Math.tanh, 20],
    ["np.sin(x)", Math.sin, 3e4],
    ["np.cos(x)", Math.cos, 3e4],
    ["np.tan(x)", Math.tan, 3e4],
    ["np.arctan2(x, 1.5)", (x) => Math.atan2(x, 1.5), 1e3],
    ["np.abs(x) ** 3.25", (x) => Math.abs(x) ** 3.25, 1e9],
    ["1.25 ** x", (x) => 1.25 ** x, 300],
  ];
  for (const [text, exact, most] of functions) {
    const program = await python(`return ${text}`, "x");
    for (const [Elements, bits] of [
      [Float32Array, 23],
      [Float64Array, 52],
    ]) {
      const size = (at) => 1e-4 * (most / 1e-4) ** (at / 20_000);
      const x = Elements.from({ length: 20_000 }, (_, at) => (at % 2 ? size(at) : -size(at)));
      program.run({ x }).out.data.forEach((found, at) => {
        const want = exact(x[at]);
        const ulp = 2 ** (Math.floor(Math.log2(Math.abs(want))) - bits);
        assert(Math.abs(found - want) <= 4 * ulp, `${text} of ${x[at]} is ${found}, not ${want}`);
      });
    }
  }
});

test("globals last, and can be saved and put back", async () => {
  const program = await def(
    "def main(x) -> (y):\n    global total = 0.0\n    total += x\n    y = total",
  );
  const add = (x) => program.run({ x }).y.data[0];
  assert.deepEqual([add(1), add(2)], [1, 3]);
  const saved = program.getGlobals();
  program.setGlobals({});
  assert.equal(add(5), 5);
  program.setGlobals(saved);
  assert.throws(() => program.setGlobals({ absent: 1 }), NetcError);
  assert.equal(add(1), 4);
});

test("a net is saved with its constants, and draws follow the seed", async () => {
  const source = "def main(x, w) -> (y, r):\n    y = x * w\n    r = uniform([])";
  const bytes = (await def(source, { constants: { w: [2, 3] } })).toBytes();
  const programs = await Promise.all(
    [1, 1n, undefined, undefined].map((seed) => load(bytes, { seed })),
  );
  assert.deepEqual([programs[0].inputs, programs[0].outputs], [["x"], ["y", "r"]]);
  const results = programs.map((it) => it.run({ x: 2 }));
  assert.deepEqual([...results[0].y.data], [4, 6]);
  assert.deepEqual(results[0], results[1]);
  assert.notDeepEqual(results[2], results[3]);
  programs[0].free();
  assert.throws(() => programs[0].run({ x: 2 }), /freed/);
});

test("what `print` throws ends the run, and comes out", async () => {
  const program = await python("for i in range(n): print(i)\n    return n", "n");
  const print = () => program.run({ n: 1n });
  assert.throws(() => program.run({ n: 10n ** 12n }, { print }), /its own `print`/);
  const lines = [];
  program.run({ n: 2n }, { print: (text) => lines.push(text) });
  assert.deepEqual(lines, ["0\n", "1\n"]);
});

test("after a trap, new programs work", async () => {
  const old = await python("return x + 1", "x");
  const dive = () => {
    try {
      return dive();
    } catch (error) {
      // Each level has a little more stack, until there is enough to enter netc.
      if (error instanceof NetcError) throw error;
      return old.signature();
    }
  };
  assert.throws(dive, kind("Internal"));
  assert.throws(() => old.run({ x: 1 }), /lost/);
  assert.equal((await python("return x + 1", "x")).run({ x: 1 }).out.data[0], 2);
});
