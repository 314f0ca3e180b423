// One table: its columns with what is known of them, and then its joins.

import { badge, h, named, section, table } from "../common/dom.js";
import { joinsView } from "./graph.js";

export function tableView(described, addressOf, words) {
  const { name, kind, comment, columns, joins, facts } = described;
  const about = (column) => facts.filter((fact) => fact.column === column).map((fact) => fact.text);
  const wanted = words.trim().toLowerCase();
  const row = (column) => [
    [
      wanted && column.name.toLowerCase().includes(wanted) ? h("mark", {}, column.name) : column.name,
      " ", column.primary_key && badge("key"),
    ],
    column.type,
    [
      column.comment && h("p", {}, column.comment),
      joins.filter((join) => join.columns.includes(column.name)).map((join) =>
        h("p", {}, "→ ", h("a", { href: addressOf(join.parent) }, join.parent), join.inferred && " (inferred)")),
      about(column.name).map((text) => h("p", { class: "quiet" }, text)),
    ],
  ];
  return [
    h("section", { class: "card stack tall columns" },
      h("h2", {}, name, " ", kind !== "table" && badge(kind), comment && h("small", {}, comment)),
      about("").length > 0 && h("ul", { class: "facts quiet" }, about("").map((text) => h("li", {}, text))),
      table(named("Column", "Type", "What is known"), columns.map(row))),
    (joins.length > 0 || described.children.length > 0) && section("Joins", joinsView(described, addressOf)),
  ];
}
