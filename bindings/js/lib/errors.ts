/** Errors and warnings, as netc reports them. */

/** A place in a text. Lines and columns start at 1, columns count characters, and the end is past the last. */
export interface Place {
  file: string;
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
}

export interface Report {
  severity: "error" | "warning";
  message: string;
  place?: Place;
  /** The whole report, as the `netc` command prints it. */
  text: string;
}

/** `Internal` is a fault in netc itself. The others are those of the Rust crate's `ErrorKind`. */
export type ErrorKind =
  | "Other"
  | "NotConstant"
  | "Type"
  | "Value"
  | "Index"
  | "Axis"
  | "ZeroDivision"
  | "LinearAlgebra"
  | "Memory"
  | "TimedOut"
  | "Cancelled"
  | "Internal";

/** What is wrong with a program, a net, its inputs or a run. */
export class NetcError extends Error {
  override name = "NetcError";

  constructor(
    readonly kind: ErrorKind,
    readonly reports: Report[],
    options?: ErrorOptions,
  ) {
    super(reports.map((it) => it.text).join("\n"), options);
  }
}

interface Span {
  file_name: string;
  line_start: number;
  line_end: number;
  column_start: number;
  column_end: number;
  is_primary: boolean;
}

interface Message {
  level: Report["severity"];
  message: string;
  rendered: string;
  spans: Span[];
}

/** @internal */
export function reportOf(json: string): Report {
  const { level, message, rendered, spans } = (JSON.parse(json) as { message: Message }).message;
  const span = spans.find((it) => it.is_primary);
  const place = span && {
    file: span.file_name,
    line: span.line_start,
    column: span.column_start,
    endLine: span.line_end,
    endColumn: span.column_end,
  };
  return { severity: level, message, place, text: rendered.trimEnd() };
}
