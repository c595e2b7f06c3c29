/** The one instance of the WebAssembly module, and the guard round each call of it. */

import { type ErrorKind, NetcError, reportOf } from "./errors.js";
import start, * as native from "./native.js";

export type Binary = URL | Response | BufferSource | WebAssembly.Module;

let started: Promise<unknown> | undefined;
let isBusy = false;
/** How many instances have been given up. The objects of one mean nothing to the next. */
export let generation = 0;

function beside(): URL | Promise<Uint8Array> {
  const url = new URL("native_bg.wasm", import.meta.url);
  // Node cannot fetch a file, and bundlers for browsers would trip over an import of its module.
  return url.protocol === "file:" ? process.getBuiltinModule("fs").promises.readFile(url) : url;
}

/** Loads netc. `compile` and `load` do, so call it only to say where `native_bg.wasm` is. */
export async function init(binary?: Binary): Promise<void> {
  started ??= start({ module_or_path: binary ?? beside() }).catch((error: unknown) => {
    started = undefined;
    throw error;
  });
  await started;
}

/** Calls the module. Nothing but a `Failure` may come out of `work`. */
export function guarded<T>(work: () => T): T {
  if (isBusy) throw new Error("netc cannot be called from its own `print`");
  isBusy = true;
  try {
    return work();
  } catch (error) {
    if (error instanceof native.Failure) {
      throw new NetcError(error.kind as ErrorKind, error.reports.map(reportOf));
    }
    // A trap leaves the memory half changed.
    native.__wbg_reset_state();
    generation += 1;
    const message = `netc has stopped, and lost its programs: ${String(error)}`;
    const report = { severity: "error", message, text: `error: ${message}` } as const;
    throw new NetcError("Internal", [report], { cause: error });
  } finally {
    isBusy = false;
  }
}
