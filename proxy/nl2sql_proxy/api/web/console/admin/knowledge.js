// The rules in force and the learnt observations. The knowledge file stays the one source of rules.

import { filteredPage, searchBox } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, button, choice, empty, field, fill, h } from "../common/dom.js";

const PAGE_SIZE = 50;

export function knowledgePage(session) {
  const filters = {
    match: ["Search", searchBox()],
    show: ["Show", choice([["Everything", ""], ["Rules in force", "rules"], ["Observations", "observations"]])],
    database: ["Database", h("input", { size: 10, placeholder: session.database, autocapitalize: "none" })],
  };
  const known = new Map();
  return filteredPage("Knowledge", filters, async (values, { paging }) => {
    const database = values.database || session.database;
    if (!known.has(database)) known.set(database, await api.get("console/admin/knowledge", { database }));
    const { rules, observations } = known.get(database);
    const page = paging(PAGE_SIZE);
    const wanted = values.match.trim().toLowerCase();
    const found = [...(values.show === "observations" ? [] : rules), ...(values.show === "rules" ? [] : observations)]
      .filter((entry) => Object.values(entry).join(" ").toLowerCase().includes(wanted))
      .slice(page.query.offset);
    if (!rules.length && !observations.length) {
      return empty(`Nothing is known of ${database}. Run nl2sql learn, or nl2sql knowledge import.`);
    }
    return [
      h("p", { class: "quiet" }, `Rules in force: ${rules.length}. Observations: ${observations.length}.`),
      found.length
        ? h("ul", { class: "card entries" }, page.shown(found).map((entry) => (entry.id ? observation(entry, database) : rule(entry))))
        : empty("Nothing has those words."),
      page.links(found),
    ];
  });
}

const rule = ({ kind, name, text }) =>
  h("li", {}, badge(`rule: ${kind}`, "good"), " ", h("strong", {}, name), h("p", { class: "lines" }, text));

function observation({ id, kind, table, text, evidence }, database) {
  const place = h("div", { class: "whole", role: "status" });
  async function accept() {
    const { lines } = await api.get("console/admin/knowledge/lines", { database, id });
    const area = h("textarea", { class: "sql", readonly: true, rows: lines.split("\n").length }, lines);
    fill(place, field("Add these lines to the knowledge file, and import it", area));
    area.select();
  }
  return h("li", { class: "row" },
    h("div", { class: "grow" },
      badge(`observed ${kind}`), " ", h("strong", {}, table), h("p", {}, h("code", {}, text)), h("small", {}, `Seen in ${evidence}`)),
    button("Accept", place, accept), place);
}
