/** Compiles and runs NumPy code, with its derivatives. */

export { init } from "./engine.js";
export { type ErrorKind, NetcError, type Place, type Report } from "./errors.js";
export { compile, type CompileOptions, load, type LoadOptions } from "./program.js";
export type { Program, RunOptions } from "./program.js";
export type { DType, Elements, Input, Inputs, Tensor } from "./tensors.js";
