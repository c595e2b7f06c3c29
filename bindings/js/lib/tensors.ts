/** Between JavaScript's values and netc's named tensors. */

import * as native from "./native.js";

/** What holds each dtype. A bool is 0 or 1, a float16 its bits, and a complex number two reals. */
const ARRAYS = {
  float64: Float64Array,
  float32: Float32Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int16: Int16Array,
  int8: Int8Array,
  uint64: BigUint64Array,
  uint32: Uint32Array,
  uint16: Uint16Array,
  uint8: Uint8Array,
  bool: Uint8Array,
  float16: Uint16Array,
  complex64: Float32Array,
  complex128: Float64Array,
};

export type DType = keyof typeof ARRAYS;
export type Elements<D extends DType = DType> = (typeof ARRAYS)[D]["prototype"];

/** Elements in row-major order. A single number has the shape `[]`. */
export type Tensor = { [D in DType]: { dtype: D; shape: number[]; data: Elements<D> } }[DType];

/**
 * A typed array is a vector. A `number` is a float, or an integer if the parameter says so, and a
 * `bigint` is an integer. Arrays of those are tensors. Other arrays and objects are fields.
 */
export type Input =
  | { dtype?: DType; shape: readonly number[]; data: Elements }
  | Elements
  | Uint8ClampedArray
  | Literal
  | readonly Input[]
  | { readonly [field: string]: Input };

export type Inputs = Readonly<Record<string, Input>>;

type Literal = number | bigint | boolean;

/** @internal */
export interface Flat {
  name: string;
  dtype: DType;
  shape: readonly number[];
  data: ArrayBufferView;
  isLiteral: boolean;
}

/** Unlike `instanceof`, this knows the arrays of another frame. */
function classOf(data: unknown): string {
  return Object.prototype.toString.call(data).slice("[object ".length, -1).replace("Clamped", "");
}

function typed(name: string, data: ArrayBufferView, shape?: unknown, stated?: unknown): Flat {
  const suited = Object.entries(ARRAYS).filter(([, array]) => array.name === classOf(data));
  const [dtype, array] = suited.find(([it]) => it === (stated ?? it)) ?? [];
  if (!dtype || !array) {
    throw new TypeError(`\`${name}\` is a ${classOf(data)}, which does not hold its dtype`);
  }
  const count = data.byteLength / array.BYTES_PER_ELEMENT / (dtype.startsWith("complex") ? 2 : 1);
  const sizes: unknown = shape ?? [count];
  const isSize = (it: unknown): it is number => typeof it === "number" && it === it >>> 0;
  if (!Array.isArray(sizes) || !sizes.every(isSize) || sizes.reduce((a, b) => a * b, 1) !== count) {
    const spelled = `[${String(sizes)}]`;
    throw new RangeError(`\`${name}\` has ${String(count)} elements, but the shape ${spelled}`);
  }
  return { name, dtype: dtype as DType, shape: sizes, data, isLiteral: false };
}

function isLiteral(value: unknown): value is Literal {
  return ["number", "bigint", "boolean"].includes(typeof value);
}

/** A number, or arrays of numbers to any depth. Gives nothing for anything else. */
function literal(name: string, value: unknown): Flat | undefined {
  const shape: number[] = [];
  let items = [value];
  while (Array.isArray(items[0])) {
    const size = items[0].length;
    if (!items.every((it) => Array.isArray(it) && it.length === size)) return undefined;
    shape.push(size);
    items = items.flatMap((it) => Array.from(it as unknown[]));
  }
  if (!items.every(isLiteral)) return undefined;
  const of = (dtype: DType, data: Elements) => ({ name, dtype, shape, data, isLiteral: true });
  if (!items.length || items.some((it) => typeof it === "number")) {
    return of("float64", Float64Array.from(items, Number));
  }
  if (items.every((it) => typeof it === "boolean")) {
    return of("bool", Uint8Array.from(items, Number));
  }
  const integers = items.map(BigInt);
  if (integers.some((it) => it !== BigInt.asIntN(64, it))) {
    throw new RangeError(`\`${name}\` has an integer that does not fit in 64 bits`);
  }
  return of("int64", BigInt64Array.from(integers));
}

function leaves(name: string, value: unknown): Flat[] {
  if (ArrayBuffer.isView(value)) return [typed(name, value)];
  const numbers = literal(name, value);
  if (numbers) return [numbers];
  if (typeof value !== "object" || value === null) {
    throw new TypeError(`\`${name}\` is no number, array or object, but ${String(value)}`);
  }
  if ("shape" in value && "data" in value && ArrayBuffer.isView(value.data)) {
    return [typed(name, value.data, value.shape, "dtype" in value ? value.dtype : undefined)];
  }
  return Object.entries(value).flatMap(([field, it]) => leaves(`${name}/${field}`, it));
}

/** @internal Checks all that can be wrong on this side. */
export function flatten(inputs: Inputs): Flat[] {
  return Object.entries(inputs).flatMap(([name, it]) => leaves(name, it));
}

/** @internal */
export function toNative(all: Flat[]): native.Tensors {
  const tensors = new native.Tensors();
  for (const { name, dtype, shape, data, isLiteral } of all) {
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    tensors.add(name, dtype, Uint32Array.from(shape), bytes, isLiteral);
  }
  return tensors;
}

/** @internal Frees `tensors`. */
export function fromNative(tensors: native.Tensors): Record<string, Tensor> {
  const named = tensors.names().map((name, at) => {
    const dtype = tensors.dtype(at) as DType;
    const data = new ARRAYS[dtype](tensors.bytes(at).buffer as ArrayBuffer);
    return [name, { dtype, shape: [...tensors.shape(at)], data } as Tensor] as const;
  });
  tensors.free();
  return Object.fromEntries(named);
}
