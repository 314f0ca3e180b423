// The tables that the login may read, and how they join.

import * as api from "./api.js";
import { badge, count, empty, fill, h, loader, svg, table } from "./dom.js";

const WHOLE_GRAPH = 20;
const BOX = { width: 168, height: 34, across: 236, down: 50 };

export function schemaPage() {
  const content = h("div", {}, empty("Reading the schema…"));
  const match = h("input", { type: "search", "aria-label": "Table name", placeholder: "Find a table" });
  let whole;
  const load = loader(content, async () => {
    whole ??= await api.get("schema", { limit: 2000 });
    const text = match.value.trim().toLowerCase();
    if (text && whole.total > whole.tables.length) return browser(await api.get("schema", { match: text }), whole);
    const tables = whole.tables.filter(({ name }) => name.toLowerCase().includes(text));
    return browser({ tables, total: text ? tables.length : whole.total }, whole);
  });
  match.addEventListener("input", load);
  load();
  return h("div", { class: "stack" }, h("div", { class: "row" }, h("h1", {}, "Schema"), h("span", { class: "end" }, match)), content);
}

function browser({ tables, total }, whole) {
  if (!tables.length) return empty("No table that you may read has such a name.");
  const known = new Map([...whole.tables, ...tables].map((each) => [each.name, each]));
  const list = h("div", { class: "card tables" });
  const details = h("div", { class: "stack" });
  function select(name) {
    fill(list,
      tables.map((each) => h("button", { type: "button", "aria-current": each.name === name && "true", onclick: () => select(each.name) }, each.name)),
      h("p", { class: "quiet" }, tables.length < total ? `The first ${tables.length} of ${total}` : count(total, "table")));
    fill(details, graph(known, name, select), description(known.get(name)));
  }
  select(tables[0].name);
  return h("div", { class: "split" }, list, details);
}

function description({ name, kind, comment, columns, joins }) {
  const keys = (column) => [
    column.primary_key && badge("key"),
    joins.filter((join) => join.columns.includes(column.name)).map((join) =>
      badge(`→ ${join.parent}${join.inferred ? " (inferred)" : ""}`)),
  ];
  return h("section", { class: "card stack" },
    h("h2", {}, name, " ", kind !== "table" && badge(kind), comment && h("small", {}, comment)),
    table(["Column", "Type", "Joins", "Description"].map((name) => ({ name })),
      columns.map((column) => [column.name, column.type, keys(column), column.comment])));
}

/** The whole of a small schema, or else the neighbours of one table. Parents stand to the right. */
function graph(known, chosen, select) {
  const all = [...known.values()].flatMap(({ name, joins }) =>
    joins.filter(({ parent }) => parent !== name && known.has(parent)).map((join) => ({ child: name, ...join })));
  const touches = (edge) => edge.child === chosen || edge.parent === chosen;
  const edges = known.size > WHOLE_GRAPH ? all.filter(touches) : all;
  if (!edges.length) return null;
  const places = layOut(edges);
  const line = (edge) => {
    const [from, to] = [places.get(edge.child), places.get(edge.parent)];
    const [x1, x2] = from.x < to.x ? [from.x + BOX.width, to.x] : [from.x, to.x + BOX.width];
    const [y1, y2, middle] = [from.y + BOX.height / 2, to.y + BOX.height / 2, (x1 + x2) / 2];
    return svg("g", { class: `edge ${edge.inferred ? "inferred" : ""} ${touches(edge) ? "near" : ""}` },
      svg("title", {}, `${edge.child} (${edge.columns}) → ${edge.parent} (${edge.parent_columns})`),
      svg("path", { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}` }),
      svg("circle", { cx: x2, cy: y2, r: 4 }));
  };
  const box = ([name, { x, y }]) =>
    svg("g", { class: `node ${name === chosen ? "near" : ""}`, transform: `translate(${x} ${y})`, onclick: () => select(name) },
      svg("title", {}, name),
      svg("rect", { width: BOX.width, height: BOX.height, rx: 7 }),
      svg("text", { x: BOX.width / 2, y: 22 }, name.length > 21 ? `${name.slice(0, 20)}…` : name));
  const extent = (axis) => Math.max(...[...places.values()].map((place) => place[axis]));
  const [width, height] = [extent("x") + BOX.width + 4, extent("y") + BOX.height + 4];
  return h("section", { class: "card stack" },
    h("h2", {}, "Joins", h("small", {}, "A line ends in a dot at the table that it refers to. Dashed ones are inferred.")),
    h("div", { class: "scroll graph" },
      svg("svg", { viewBox: `0 0 ${width} ${height}`, style: `max-width: ${width}px; min-width: ${0.55 * width}px`, role: "img", "aria-label": "Join graph" },
        edges.map(line), [...places].map(box))));
}

function layOut(edges) {
  const depths = new Map();
  function depth(name) {
    if (!depths.has(name)) {
      depths.set(name, 0); // Ends a cycle.
      const children = edges.filter(({ parent }) => parent === name);
      depths.set(name, Math.max(0, ...children.map(({ child }) => depth(child) + 1)));
    }
    return depths.get(name);
  }
  const columns = [];
  for (const name of new Set(edges.flatMap(({ child, parent }) => [child, parent]))) (columns[depth(name)] ??= []).push(name);
  const filled = columns.filter(Boolean);
  const tallest = Math.max(...filled.map((names) => names.length));
  return new Map(filled.flatMap((names, column) => names.map((name, row) =>
    [name, { x: 2 + column * BOX.across, y: 2 + (row + (tallest - names.length) / 2) * BOX.down }])));
}
