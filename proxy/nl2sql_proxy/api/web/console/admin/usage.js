// Questions, failures, tokens and cost, and what is left of today's budget.

import { filteredPage, link } from "../common/address.js";
import * as api from "../common/api.js";
import { choice, empty, h, named, numbered, section, sentence, table } from "../common/dom.js";
import { plot } from "../common/plot.js";

const DAY = 86_400_000;
const MOST_BUDGETS = 5;

const grouped = (number) => number.toLocaleString("en");
const money = (cost) => (cost === null ? "–" : cost.toFixed(cost && cost < 1 ? 4 : 2));

export const tiles = (figures) => h("div", { class: "tiles" },
  Object.entries(figures).map(([label, value]) => h("p", { class: "card figure" }, value, h("small", {}, label))));

export function usagePage() {
  const periods = choice([["Last 30 days", "30"], ["Last 7 days", "7"], ["Last 24 hours", "1"], ["Last 90 days", "90"]]);
  return filteredPage("Usage", { days: ["Period", periods] }, async ({ days }) => {
    const usage = await api.get("admin/usage", { days });
    if (!usage.days.length) return [budget(usage.budget), empty("Nobody asked anything in this period.")];
    const sum = (key) => usage.days.reduce((total, day) => total + day[key], 0);
    const bar = (name, y) => ({ type: "bar", name, width: 0.7 * DAY, x: usage.days.map((day) => day.name), y: usage.days.map(y) });
    const failures = Object.entries(usage.failures);
    const range = [Date.now() - Math.max(days, 7) * DAY, Date.now() + DAY / 2];
    return [
      tiles({
        Questions: grouped(sum("questions")),
        Failures: grouped(sum("failures")),
        Tokens: grouped(sum("prompt_tokens") + sum("reply_tokens") + sum("judge_tokens")),
        ...(usage.days.every((day) => day.cost === null) ? { "Cost (no prices set)": "–" } : { Cost: money(sum("cost")) }),
      }),
      budget(usage.budget),
      section("Questions a day", plot(() => ({
        traces: [bar("Answered", (day) => day.questions - day.failures), bar("Failed", (day) => day.failures)],
        height: 240, barmode: "stack", xaxis: { type: "date", showgrid: false, range },
      }), "Questions a day")),
      section("Failures by category", failures.length
        ? table([...named("Category"), ...numbered("Questions")],
          failures.map(([name, total]) => [sentence(name.replaceAll("_", " ")), grouped(total)]))
        : empty("None.")),
      section("By login", table(
        [...named("Login"), ...numbered("Questions", "Failures", "Prompt tokens", "Of them cached", "Reply tokens", "Cost")],
        usage.logins.map((each) => [
          h("a", { href: link("history", "", { login: each.name }) }, each.name || "(no name)"),
          ...[each.questions, each.failures, each.prompt_tokens, each.cached_tokens, each.reply_tokens].map(grouped),
          money(each.cost),
        ]))),
    ];
  });
}

function budget({ tokens_per_day: forAll, tokens_per_login_per_day: forOne, used, used_by_login: byLogin }) {
  const meter = (name, value, max) => h("label", {},
    h("span", {}, `${name}: ${grouped(value)} of ${grouped(max)} tokens${value >= max ? ", used up" : ""}`),
    h("meter", { value, max, high: 0.9 * max }));
  const busiest = Object.entries(byLogin).sort(([, one], [, other]) => other - one).slice(0, MOST_BUDGETS);
  return section("Today's budget",
    forAll ? meter("Everyone", used, forAll) : h("p", {}, `${grouped(used)} tokens are used. [limits] tokens_per_day sets no limit.`),
    forOne && busiest.map(([login, own]) => meter(login, own, forOne)),
    h("p", { class: "quiet" }, `${forOne ? `Each login has ${grouped(forOne)} tokens. ` : ""}The day ends at midnight in UTC.`));
}
