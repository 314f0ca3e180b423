// Everyone's questions, from the audit log.

import { filteredPage, here, link, searchBox } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, choice, details, empty, fill, h, sentence, when } from "../common/dom.js";
import { code } from "../common/sql.js";
import { correction } from "./decision.js";

const PAGE_SIZE = 50;
const OUTCOMES = [
  ["Any", ""], ["Any failure", "failure"], ["Got no SQL", "unanswered"], ["Its SQL failed", "failed"],
  ["Ran", "ran"], ["Got SQL, not run", "answered"], ["In progress", "asked"],
];

/** Returns the start of a day in the reader's time zone, or of a later one. */
function startOf(day, later = 0) {
  const start = new Date(`${day}T00:00`);
  start.setDate(start.getDate() + later);
  return Number.isNaN(start.getTime()) || start.getFullYear() < 1000 ? "" : start.toISOString();
}

export function historyPage() {
  const filters = {
    match: ["Search", Object.assign(searchBox(), { value: here().argument })],
    login: ["Login", h("input", { size: 10, autocapitalize: "none" })],
    database: ["Database", h("input", { size: 10, autocapitalize: "none" })],
    outcome: ["Outcome", choice(OUTCOMES)],
    from: ["From", h("input", { type: "date" })],
    to: ["To", h("input", { type: "date" })],
  };
  return filteredPage("History", filters, async ({ outcome, from, to, ...texts }, { paging }) => {
    const page = paging(PAGE_SIZE);
    const records = await api.get("admin/history", {
      ...texts, ...page.query, ...(outcome === "failure" ? { failed: true } : { outcome }), since: startOf(from), until: startOf(to, 1),
    });
    if (!records.length) return [empty("No such questions."), page.links(records)];
    return [h("ul", { class: "card entries" }, page.shown(records).map(item)), page.links(records)];
  });
}

function item(record) {
  const body = h("div", { class: "stack" });
  const outcome = badge(record.category?.replaceAll("_", " ") ?? record.outcome, record.category ? "bad" : "good");
  return h("li", {}, h("details", { ontoggle: () => body.firstChild || fill(body, whole(record)) },
    h("summary", {}, record.question, " ", outcome,
      record.message && h("small", { class: "why" }, sentence(record.message)),
      h("small", {}, `${record.login} on ${record.database}, ${when(record.asked_at)}`)),
    body));
}

function whole(record) {
  const tokens = record.prompt_tokens + record.reply_tokens;
  const sql = record.sql ?? record.rejected_sql;
  return [
    !record.sql && sql && h("p", { class: "quiet" }, "The model's last SQL, which was rejected:"),
    sql && code(sql),
    details([
      ["SQLSTATE", record.sqlstate], ["Model", record.model],
      ["Pin", record.pin && h("a", { href: link("pins", "", { match: `#${record.pin}` }) }, record.pin)],
      ["From", [record.application, record.client_address].filter(Boolean).join(" at ")],
      ["Tokens", tokens ? tokens.toLocaleString("en") : null], ["Cost", record.cost?.toFixed(4)],
      ["Seconds to the SQL", record.seconds?.toFixed(2)], ["Seconds to run", record.run_seconds?.toFixed(2)],
      ["Rows", record.rows], ["Record", record.id],
    ]),
    !/^\((SQL\)$|summary\) )/.test(record.question) && correction(record),
  ];
}
