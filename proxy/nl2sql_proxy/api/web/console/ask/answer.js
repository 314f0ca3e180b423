// One answer: its warnings, chart, rows, SQL and steps, and what can be done with it.

import { link } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, count, details, empty, fill, form, h, loader, plainButton, remark, sentence } from "../common/dom.js";
import { code } from "../common/sql.js";
import { tabs } from "../common/tabs.js";
import { actions } from "./actions.js";
import { canChart, chartView } from "./chart.js";
import { figureView, rowsView } from "./rows.js";
import { valuesForm } from "./template.js";

const DETAILS = ["tables", "confidence", "tokens", "timings", "pin", "audit"];

export function answerView(answer, card, isLink) {
  const { explanation: told, teachable, rows } = answer;
  const { ask } = card.context;
  const follow = (question) => ask({ question, follows: answer.question, arguments: answer.arguments });
  const addition = h("input", { required: true, "aria-label": "Follow-up", placeholder: "Narrow it down, or change it" });
  const isFigure = answer.chart?.kind === "number";
  const views = {
    ...(isFigure && { Result: () => figureView(answer) }),
    ...(canChart(answer) && { Chart: () => chartView(answer) }),
    Rows: () => [rowsView(answer), !rows.length && empty("No rows.")],
    SQL: () => code(answer.sql),
    Rules: () => rules(answer),
    ...(told.steps && { Steps: () => steps(told) }),
  };
  const ranAt = new Date().toLocaleTimeString(undefined, { timeStyle: "short" });
  return [
    isLink && h("p", { class: "note" },
      `${answer.shared_by ? `${answer.shared_by} shared this SQL. It` : "The SQL of this answer"} has just run again, under your own login. `,
      answer.question && plainButton("Ask it anew", () => card.again())),
    answer.parameters.length > 0 && valuesForm(answer.parameters, teachable.arguments,
      (values) => card.ask({ question: teachable.question, arguments: values })),
    foundNothing(answer) && remark("Nothing matches. A value must be spelled as it is stored, capitals too."),
    answer.warnings.map((warning) => remark(h("strong", {}, "Warning: "), warning)),
    told.model && h("p", { class: "note" }, `Written by another model: ${told.model}`),
    told.reading && told.reading !== told.meaning && readings(told, follow),
    answer.truncated && cutNotice(answer),
    tabs(views,
      h("span", { class: "end row" },
        told.verified ? badge(`Verified, ${told.verified}`, "good") : badge("Not verified"),
        h("span", { class: "quiet" }, `${answer.truncated ? "first " : ""}${count(rows.length, "row")}, at ${ranAt}`)),
      isFigure ? "Result" : answer.chart ? "Chart" : "Rows"),
    told.meaning && h("p", { class: "meaning" }, h("strong", {}, "What the SQL does. "), told.meaning),
    told.definitions && h("p", { class: "meaning" }, h("strong", {}, "Definitions used. "), told.definitions),
    actions(answer, card, isLink),
    answer.question && form("row follow", h("div"), () => {
      follow(addition.value);
      addition.value = "";
    }, addition, h("button", { type: "submit" }, "Follow up")),
  ];
}

const foundNothing = ({ parameters, rows }) => parameters.some((parameter) => parameter.kind === "text")
  && rows.length <= 1 && rows.flat().every((cell) => cell === null || Number(cell) === 0);

function readings(told, follow) {
  const others = (told["other readings"] ?? "").split(";").map((text) => text.trim().replace(/\.$/, "")).filter(Boolean);
  return h("div", { class: "note stack" },
    h("p", {}, `The question was read as: ${told.reading}`),
    others.length > 0 && h("div", { class: "row" }, "Did you mean:",
      others.map((other) => plainButton(other, () => follow(`I mean ${other}`)))));
}

function cutNotice({ id, rows }) {
  const notice = h("p", { class: "remark", role: "status" });
  const tell = (total) => fill(notice, `These are only the first ${rows.length.toLocaleString("en")} ${total}. The CSV has them all.`);
  tell("rows; the rest are being counted");
  api.get(`console/answers/${id}/count`).catch(() => null)
    .then((total) => tell(total === null ? "rows, of more than could be counted" : `of ${count(total, "row")}`));
  return notice;
}

function rules({ id, explanation: told }) {
  const place = h("div", {}, empty("Loading…"));
  loader(place, async () => {
    const facts = await api.get(`console/answers/${id}/knowledge`);
    const items = [
      ...(told.definitions?.split(", ") ?? []).map((label) => h("li", {}, badge("rule", "good"), " ", label)),
      ...facts.map(({ table, column, kind, text }) => h("li", {}, badge(kind, kind === "rule" ? "good" : ""), " ",
        h("a", { href: link("schema", table) }, table), column && `.${column}`, `: ${text}`)),
    ];
    return items.length ? h("ul", { class: "facts" }, items) : empty("No rule or observation bears on this SQL.");
  })();
  return place;
}

const steps = (told) => [
  h("ol", {}, told.steps.split("\n").map((step) => h("li", {}, sentence(step)))),
  details(DETAILS.map((item) => [sentence(item), told[item]])),
];
