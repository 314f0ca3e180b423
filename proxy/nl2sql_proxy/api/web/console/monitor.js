// The admin's pages on usage, history and drift.

import * as api from "./api.js";
import { plot } from "./chart.js";
import { badge, button, code, count, empty, h, loader, sentence, table, when } from "./dom.js";

const DAY = 86_400_000;

/** A page that is loaded again whenever one of its controls changes. */
export function page(title, controls, load) {
  const content = h("div", { class: "stack" });
  const reload = loader(content, () => load(reload));
  for (const control of controls) control.addEventListener("input", reload);
  reload();
  return h("div", { class: "stack" },
    h("div", { class: "row" }, h("h1", {}, title), h("span", { class: "end row" }, controls)), content);
}

export const choice = (label, options) =>
  h("select", { "aria-label": label }, Object.entries(options).map(([text, value]) => h("option", { value }, text)));

export const search = (value) => h("input", { type: "search", "aria-label": "Search", placeholder: "Search", value });

const section = (title, ...content) => h("section", { class: "card stack" }, h("h2", {}, title), content);
const tiles = (figures) => h("div", { class: "tiles" },
  Object.entries(figures).map(([label, value]) => h("p", { class: "card figure" }, value, h("small", {}, label))));
const numbers = (first, ...others) => [{ name: first }, ...others.map((name) => ({ name, kind: "number" }))];
const grouped = (number) => number.toLocaleString("en");
const money = (cost) => (cost === null ? "–" : cost.toFixed(cost && cost < 1 ? 4 : 2));

export function usagePage() {
  const days = choice("Period", { "Last 30 days": 30, "Last 7 days": 7, "Last 24 hours": 1, "Last 90 days": 90 });
  return page("Usage", [days], async () => {
    const usage = await api.get("admin/usage", { days: days.value });
    if (!usage.days.length) return empty("Nobody asked anything in this period.");
    const sum = (key) => usage.days.reduce((total, day) => total + day[key], 0);
    const bar = (name, y) => ({ type: "bar", name, width: 0.7 * DAY, x: usage.days.map((day) => day.name), y: usage.days.map(y) });
    const failures = Object.entries(usage.failures);
    const now = Date.now();
    const range = [now - Math.max(days.value, 7) * DAY, now + DAY / 2];
    return [
      tiles({
        Questions: grouped(sum("questions")),
        Failures: grouped(sum("failures")),
        Tokens: grouped(sum("prompt_tokens") + sum("reply_tokens")),
        ...(usage.days[0].cost === null ? { "Cost (no prices set)": "–" } : { Cost: money(sum("cost")) }),
      }),
      section("Questions a day", plot({
        traces: [bar("Answered", (day) => day.questions - day.failures), bar("Failed", (day) => day.failures)],
        height: 240, barmode: "stack", xaxis: { type: "date", showgrid: false, range },
      }, "Questions a day")),
      section("Failures by category", failures.length
        ? table(numbers("Category", "Questions"), failures.map(([name, total]) => [sentence(name.replaceAll("_", " ")), grouped(total)]))
        : empty("None.")),
      section("By login", table(
        numbers("Login", "Questions", "Failures", "Prompt tokens", "Reply tokens", "Cost"),
        usage.logins.map((each) => [
          each.name, ...[each.questions, each.failures, each.prompt_tokens, each.reply_tokens].map(grouped), money(each.cost),
        ]))),
    ];
  });
}

export function historyPage(id) {
  const [match, failed] = [search(id), choice("Show", { "All questions": "false", "Only failures": "true" })];
  return page("History", [match, failed], async () => {
    const records = await api.get("admin/history", { match: match.value, failed: failed.value, limit: 100 });
    if (!records.length) return empty("No such questions.");
    const question = (record) => h("details", {},
      h("summary", {}, record.question), record.sql && code(record.sql), h("p", { class: "quiet" }, `Record ${record.id}`));
    const outcome = (record) => badge(record.category?.replaceAll("_", " ") ?? record.outcome, record.category ? "bad" : "good");
    return [
      h("div", { class: "card tall" }, table(
        [...["Question", "Outcome", "Login"].map((name) => ({ name })), ...numbers("Asked", "Tokens", "Seconds")],
        records.map((record) => [
          question(record), outcome(record), record.login, when(record.asked_at),
          grouped(record.prompt_tokens + record.reply_tokens), record.seconds?.toFixed(2) ?? "",
        ]))),
      records.length === 100 && empty("These are the latest 100. Search for older ones."),
    ];
  });
}

export function driftPage() {
  return page("Drift", [], async (reload) => {
    const { enabled, baseline, recent, needed, judgements, incidents } = await api.get("admin/drift");
    if (!enabled) return empty("Answers are not being judged. Switch that on with [drift] enabled.");
    const notes = h("div");
    const weak = judgements.filter((each) => each.weakness).reverse().slice(0, 20);
    const isOpen = incidents.some((incident) => !incident.closed_at);
    const reset = async () => {
      if (!confirm("Drop all judgements, and make a new baseline from the next ones?")) return;
      await api.post("admin/drift/reset");
      await reload();
    };
    return [
      tiles({
        State: isOpen ? "Dropped" : needed ? "Learning" : "Steady",
        Baseline: baseline?.toFixed(2) ?? "–",
        Recent: recent?.toFixed(2) ?? "–",
      }),
      needed > 0 && h("p", { class: "remark" }, `It takes ${count(needed, "more judgement")} before a drop can be told.`),
      judgements.length > 0 && section("Scores", plot({
        traces: [{ type: "scatter", mode: "markers", x: judgements.map((each) => each.judged_at), y: judgements.map((each) => each.score) }],
        height: 240, xaxis: { type: "date", showgrid: false, nticks: 4, title: { text: "UTC" } }, yaxis: { range: [-0.05, 1.05] },
      }, "The score of each judged answer")),
      incidents.length > 0 && section("Incidents", table(
        ["Began", "Ended", "Score", "Webhook"].map((name) => ({ name })),
        incidents.map((each) => [
          when(each.opened_at), when(each.closed_at) ?? badge("open", "bad"),
          `${each.baseline.toFixed(2)} → ${each.recent.toFixed(2)}`,
          each.delivered_at ? "delivered" : each.tries ? `not delivered, ${count(each.tries, "attempt")}` : "not sent",
        ]))),
      weak.length > 0 && section("The latest weak answers", table(
        [{ name: "Judged" }, ...numbers("Weakest in", "Score")],
        weak.map((each) => [
          h("a", { href: `#history/${each.audit_id}` }, when(each.judged_at)), each.weakness.replaceAll("_", " "), each.score.toFixed(2),
        ]))),
      h("div", { class: "row" }, button("Start a new baseline", notes, reset)), notes,
    ];
  });
}
