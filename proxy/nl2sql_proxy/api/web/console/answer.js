// One answer: what it means, its chart, rows, SQL and steps, and what can be done with it.

import * as api from "./api.js";
import { chartView } from "./chart.js";
import { badge, button, code, count, empty, field, fill, form, h, sentence, submit, table } from "./dom.js";

const DETAILS = ["tables", "confidence", "tokens", "timings", "audit"];

export function answerView(answer, asking, { session, ask, again }) {
  const { explanation: told, rows } = answer;
  const same = { ...asking, expected_sql: answer.sql };
  const notes = h("div", { role: "status" });
  const words = h("div", { class: "stack" });
  const remarks = (all) => all
    .filter((remark) => !remark.startsWith("The full question"))
    .map((remark) => h("p", { class: "remark" }, remark));
  const addition = h("input", { required: true, "aria-label": "Follow-up", placeholder: "Narrow it down, or change it" });

  async function teach(sql) {
    await api.post("teach", { question: answer.question, sql, seen_pin: Number(told.pin ?? 0) });
    await again();
  }

  function correct() {
    const editor = h("textarea", { class: "sql", rows: 6, spellcheck: "false", required: true }, answer.sql);
    const errors = h("div");
    const forget = async () => {
      const { outcome } = await (await api.post("forget", { question: answer.question })).json();
      fill(notes, h("p", { class: "remark" }, outcome));
    };
    fill(notes, form("stack", errors, () => teach(editor.value),
      field("The right SQL", editor), errors,
      h("div", { class: "row" }, submit("Save and run"), button("Just forget this answer", errors, forget))));
    editor.focus();
  }

  async function download() {
    const href = URL.createObjectURL(await (await api.post("ask/csv", same)).blob());
    h("a", { href, download: "answer.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  async function summarise() {
    fill(notes, h("div", { class: "row" }, h("span", { class: "spinner" }), "Writing a summary"));
    const fresh = await api.ask({ ...same, summary: true }, () => {});
    if (JSON.stringify(fresh.rows) !== JSON.stringify(rows)) {
      throw Object.assign(new Error("the rows have changed since"), { hint: "Ask again." });
    }
    fill(notes);
    fill(words, remarks(fresh.remarks),
      fresh.summary && h("p", { class: "summary" }, fresh.summary, " ", badge("Written by the model")));
  }

  return [
    fill(words, remarks(answer.remarks)),
    answer.truncated && h("p", { class: "remark" },
      `These are only the first ${count(rows.length, "row")}. The CSV has them all.`),
    tabs({
      ...(answer.chart && { [answer.chart.kind === "number" ? "Result" : "Chart"]: () => chartView(answer) }),
      Rows: () => [table(answer.columns, rows), !rows.length && empty("No rows.")],
      SQL: () => code(answer.sql),
      Steps: () => steps(told),
    }, h("span", { class: "end row" },
      told.verified && badge(`Verified, ${told.verified}`, "good"),
      h("span", { class: "quiet" }, count(rows.length, "row")))),
    told.meaning && h("p", { class: "meaning" }, h("strong", {}, "What the SQL does. "), told.meaning),
    h("div", { class: "row" },
      !told.verified && button("This is right", notes, () => teach(answer.sql)),
      button("Correct it", notes, correct),
      h("span", { class: "end row" },
        session.summaries && button("Summarise", notes, summarise),
        button("Download CSV", notes, download))),
    notes,
    form("row follow", notes, () => {
      ask({ question: addition.value, follows: answer.question });
      addition.value = "";
    }, addition, h("button", { type: "submit" }, "Follow up")),
  ];
}

const steps = (told) => [
  h("ol", {}, (told.steps?.split("\n") ?? []).map((step) => h("li", {}, sentence(step)))),
  h("dl", {}, DETAILS.filter((item) => told[item]).map((item) => [h("dt", {}, item), h("dd", {}, told[item])])),
];

function tabs(views, aside) {
  const panel = h("div", { role: "tabpanel" });
  const made = {};
  const buttons = Object.keys(views).map((name) =>
    h("button", {
      type: "button", role: "tab",
      onclick({ target }) {
        for (const each of buttons) each.setAttribute("aria-selected", each === target);
        fill(panel, (made[name] ??= views[name]()));
      },
    }, name));
  buttons[0].click();
  return [h("div", { class: "row tabs" }, h("div", { role: "tablist" }, buttons), aside), panel];
}
