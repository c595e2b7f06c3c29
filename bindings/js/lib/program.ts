/** Making programs, and running them. */

import { generation, guarded, init } from "./engine.js";
import { type Report, reportOf } from "./errors.js";
import * as native from "./native.js";
import { flatten, fromNative, type Inputs, type Tensor, toNative } from "./tensors.js";

export interface LoadOptions {
  /** Values that become part of the net, and are no longer its inputs. */
  constants?: Inputs;
  /** Without one, random draws differ from program to program. */
  seed?: number | bigint;
}

export interface CompileOptions extends LoadOptions {
  /** What reports call the text. Its ending says whether that is `.py`, as by default, `.def` or `.c2s`. */
  name?: string;
  /** The function to compile. By default it is `main`, or else the last. */
  entry?: string;
  /** The texts that it can import, by paths such as `filters/kalman.py`. */
  files?: Readonly<Record<string, string>>;
}

export interface RunOptions {
  /** In milliseconds, with the planning of a first run. */
  timeout?: number;
  /** In bytes. */
  memoryLimit?: number;
  /** Gets the text of each print, with its line end. By default `console.log` does. */
  print?: (text: string) => void;
}

/** Stands between a session and the `print` of its current run. */
class Printer {
  print: RunOptions["print"];
  thrown: unknown[] = [];

  readonly write = (text: string): boolean => {
    try {
      if (this.print) this.print(text);
      else console.log(text.replace(/\n$/, ""));
    } catch (error) {
      this.thrown.push(error);
    }
    return this.thrown.length === 0;
  };
}

/** A net that is ready to run, with the globals that it keeps from run to run. */
export class Program {
  /** The names of the parameters, in order. */
  readonly inputs: string[];
  /** The names of the results, in order. */
  readonly outputs: string[];
  readonly #net: native.Net;
  readonly #session: native.Session;
  readonly #printer = new Printer();
  #generation: number | undefined = generation;

  /** @internal */
  constructor(
    net: native.Net,
    seed: bigint,
    /** What compiling has found that is legal, but likely a mistake. */
    readonly warnings: Report[],
  ) {
    this.#net = net;
    this.#session = new native.Session(net, seed, this.#printer.write);
    this.inputs = net.inputs();
    this.outputs = net.outputs();
  }

  #call<T>(work: () => T): T {
    if (this.#generation !== generation) throw new Error("this program is freed, or lost");
    return guarded(work);
  }

  /** Gives the results by name, where `out/key` is a field. After an error the globals are as they were. */
  run(inputs: Inputs = {}, options: RunOptions = {}): Record<string, Tensor> {
    const { timeout, memoryLimit, print } = options;
    for (const [name, limit] of Object.entries({ timeout, memoryLimit })) {
      if (limit !== undefined && !(typeof limit === "number" && limit > 0)) {
        throw new RangeError(`\`${name}\` must be a positive number, but is ${String(limit)}`);
      }
    }
    const flat = flatten(inputs);
    const thrown: unknown[] = [];
    try {
      const results = this.#call(() => {
        Object.assign(this.#printer, { print, thrown });
        return fromNative(this.#session.run(toNative(flat), timeout, memoryLimit));
      });
      if (!thrown.length) return results;
    } catch (error) {
      if (!thrown.length) throw error;
    }
    throw thrown[0];
  }

  /** A copy of those that are set. */
  getGlobals(): Record<string, Tensor> {
    return this.#call(() => fromNative(this.#session.globals()));
  }

  /** Sets these, and leaves the others unset. */
  setGlobals(globals: Inputs): void {
    const flat = flatten(globals);
    this.#call(() => {
      this.#session.set_globals(toNative(flat));
    });
  }

  /** With the types that can be inferred, for people to read. */
  signature(): string {
    return this.#call(() => this.#net.signature());
  }

  /** What a `.pb` file holds, which `load` and the rest of netc read. */
  toBytes(): Uint8Array {
    return this.#call(() => this.#net.to_bytes());
  }

  /** A picture of the dataflow. Python code needs a sample of each input that has no annotation. */
  toSvg(samples: Inputs = {}): string {
    const flat = flatten(samples);
    return this.#call(() => this.#net.to_svg(toNative(flat)));
  }

  /** Gives its memory back now, and not when it is collected. */
  free(): void {
    if (this.#generation !== generation) return;
    guarded(() => {
      this.#session.free();
      this.#net.free();
    });
    this.#generation = undefined;
  }
}

async function make(options: LoadOptions, build: () => [native.Net, Report[]]): Promise<Program> {
  const constants = flatten(options.constants ?? {});
  const seed = BigInt(options.seed ?? Math.floor(Math.random() * 2 ** 53));
  await init();
  return guarded(() => {
    const [open, warnings] = build();
    if (!constants.length) return new Program(open, seed, warnings);
    try {
      return new Program(open.with_constants(toNative(constants)), seed, warnings);
    } finally {
      open.free();
    }
  });
}

function expectText(what: string, text: unknown): void {
  if (typeof text !== "string") throw new TypeError(`${what} must be a string`);
}

/** Compiles a function of `source`. */
export async function compile(source: string, options: CompileOptions = {}): Promise<Program> {
  const { name = "program.py", entry, files = {} } = options;
  const texts = { source, name, entry: entry ?? "", ...files };
  for (const [what, text] of Object.entries(texts)) expectText(`\`${what}\``, text);
  return make(options, () => {
    const unit = new native.Unit();
    for (const [path, text] of Object.entries(files)) {
      const module = path.replace(/(\/__init__)?\.(py|def)$/, "").replaceAll("/", ".");
      unit.add_import(module, path, text);
    }
    try {
      return [unit.compile(name, source, entry), unit.warnings().map(reportOf)];
    } finally {
      unit.free();
    }
  });
}

/** Reads the bytes of a `.pb` file. */
export async function load(
  bytes: ArrayBuffer | Uint8Array,
  options: LoadOptions = {},
): Promise<Program> {
  const copy = new Uint8Array(bytes);
  return make(options, () => [native.Net.from_bytes(copy), []]);
}
