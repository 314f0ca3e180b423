// Shows a result's cells for reading. What is copied from them is the exact value.

import { h, table } from "../common/dom.js";

const LONGEST_FRACTION = 4;

export const heading = (column) => column.name.replaceAll("_", " ");

function readableNumber(text) {
  const [, whole, fraction = ""] = text.match(/^-?(\d+)(?:\.(\d+))?$/) ?? [];
  if (!whole) return text;
  let digits = { minimumFractionDigits: fraction.length, maximumFractionDigits: fraction.length };
  if (fraction.length > LONGEST_FRACTION) {
    digits = whole === "0" ? { maximumSignificantDigits: LONGEST_FRACTION } : { maximumFractionDigits: 2 };
  }
  return new Intl.NumberFormat("en", digits).format(text); // Given text, it loses no digit.
}

export function readable({ rows, columns, scales }, row, place) {
  const [exact, { role, labels }] = [rows[row][place], scales[place]];
  if (exact === null) return null;
  if (role === "period" && labels[row]) return labels[row];
  return role === "measure" && columns[place].kind === "number" ? readableNumber(exact) : exact;
}

function cell(answer, row, place) {
  const [exact, shown] = [answer.rows[row][place], readable(answer, row, place)];
  return shown === exact ? exact : h("span", { "data-exact": exact, title: exact }, shown);
}

export function rowsView(answer) {
  const columns = answer.columns.map(({ name, kind }, place) => {
    const { role } = answer.scales[place];
    return { name, kind: role === "measure" ? "number" : role === "period" ? "time" : kind };
  });
  return table(columns, answer.rows.map((cells, row) => cells.map((_, place) => cell(answer, row, place))));
}

export const figureView = (answer) =>
  h("p", { class: "figure" }, cell(answer, 0, 0) ?? "null", h("small", {}, heading(answer.columns[0])));

document.addEventListener("copy", (event) => {
  const selection = getSelection();
  const isSelected = (node) => selection.containsNode(node, true);
  const formatted = [...document.querySelectorAll("[data-exact]")].filter(isSelected);
  if (!formatted.length) return;
  const exact = (node) => node.querySelector("[data-exact]")?.dataset.exact ?? node.textContent;
  const rows = [...(formatted[0].closest("table")?.rows ?? [])].filter(isSelected);
  const lines = rows.map((row) => [...row.cells].filter(isSelected).map(exact).join("\t"));
  event.clipboardData.setData("text/plain", lines.join("\n") || formatted[0].dataset.exact);
  event.preventDefault();
});
