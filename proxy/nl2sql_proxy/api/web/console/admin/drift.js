// The judge's scores of live answers, and the incidents.

import { filteredPage, link } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, button, count, empty, h, named, numbered, problem, remark, section, table, when } from "../common/dom.js";
import { plot } from "../common/plot.js";
import { tiles } from "./usage.js";

const MOST_WEAK = 20;

export function driftPage() {
  return filteredPage("Drift", {}, async (_, { reload }) => {
    const { enabled, baseline, recent, needed, judgements, incidents, judge_failure: failure } = await api.get("admin/drift");
    if (!enabled) return empty("Answers are not being judged. Switch that on with [drift] enabled.");
    const notes = h("div");
    const weak = judgements.filter((each) => each.weakness).reverse().slice(0, MOST_WEAK);
    const isOpen = incidents.some((incident) => !incident.closed_at);
    const reset = async () => {
      if (!confirm("Drop all judgements, and make a new baseline from the next ones?")) return;
      await api.post("admin/drift/reset");
      await reload();
    };
    return [
      tiles({
        State: failure ? "Judge down" : isOpen ? "Dropped" : needed ? "Learning" : "Steady",
        Baseline: baseline?.toFixed(2) ?? "–",
        Recent: recent?.toFixed(2) ?? "–",
      }),
      failure && problem({ message: `the judge has judged nothing since ${when(failure.since)}`, hint: failure.reason }),
      needed > 0 && remark(`It takes ${count(needed, "more judgement")} before a drop can be told.`),
      judgements.length > 1 && section("Scores", plot(() => ({
        traces: [{ type: "scatter", mode: "markers", x: judgements.map((each) => each.judged_at), y: judgements.map((each) => each.score) }],
        height: 240, xaxis: { type: "date", showgrid: false, nticks: 4, title: { text: "UTC" } }, yaxis: { range: [-0.05, 1.05] },
      }), "The score of each judged answer")),
      incidents.length > 0 && section("Incidents",
        table(named("Began", "Ended", "Score", "Webhook"), incidents.map((each) => [
          when(each.opened_at), when(each.closed_at) ?? badge("open", "bad"),
          `${each.baseline.toFixed(2)} → ${each.recent.toFixed(2)}`,
          each.delivered_at ? "delivered" : each.tries ? `not delivered, ${count(each.tries, "attempt")}` : "not sent",
        ])),
        h("a", { href: link("review", "", { reason: "drift" }) }, "Review what was pinned meanwhile")),
      weak.length > 0 && section("The latest weak answers", table(
        [...named("Judged", "Weakest in"), ...numbered("Score")],
        weak.map((each) => [
          h("a", { href: link("history", "", { match: each.audit_id }) }, when(each.judged_at)),
          each.weakness.replaceAll("_", " "), each.score.toFixed(2),
        ]))),
      h("div", { class: "row" }, button("Start a new baseline", notes, reset)), notes,
    ];
  });
}
