// Sends each edit to the worker, and shows what comes back.

const [source, inputs] = ["source", "inputs"].map(
  (id) => /** @type {HTMLInputElement} */ (document.getElementById(id)),
);
const [marks, output, graph] = ["marks", "output", "graph"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);
const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
let [isBusy, isStale] = [false, false];

/** @param {import("./worker.js").Answer["place"]} [place] */
function mark(place) {
  const text = source.value;
  // The last line end would otherwise take no room.
  if (place?.file !== "program.py") return marks.replaceChildren(text, "\n");
  const lines = text.split("\n");
  /** @param {number} line @param {number} column */
  const offset = (line, column) => {
    const start = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
    return [...lines.slice(0, line - 1), start].join("\n").length;
  };
  const [start, end] = [offset(place.line, place.column), offset(place.endLine, place.endColumn)];
  const marked = document.createElement("mark");
  marked.textContent = text.slice(start, end);
  marks.replaceChildren(text.slice(0, start), marked, text.slice(end), "\n");
}

function send() {
  mark();
  isStale = isBusy;
  if (!isBusy) worker.postMessage({ source: source.value, inputs: inputs.value });
  isBusy = true;
}

/** @param {MessageEvent<import("./worker.js").Answer>} event */
worker.onmessage = ({ data: { text, place, svg } }) => {
  isBusy = false;
  if (isStale) return send();
  output.textContent = text;
  mark(place);
  graph.hidden = !svg;
  if (svg) graph.setAttribute("src", `data:image/svg+xml,${encodeURIComponent(svg)}`);
};
worker.onerror = () => (output.textContent = "netc did not load: run bindings/js/build first.");

source.oninput = inputs.oninput = send;
send();
