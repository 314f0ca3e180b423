// The one queue of what needs an admin's attention.

import { filteredPage } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, choice, count, empty, h, plainButton } from "../common/dom.js";
import { pinDecisions } from "./decision.js";
import { pinCard } from "./pins.js";

const PAGE_SIZE = 20;
const REASONS = {
  flagged: "Flagged",
  broken: "Broken by a schema change",
  taught: "Taught",
  drift: "Pinned during a drift incident",
  often: "Often asked, but not verified",
};

export function reviewPage() {
  const reasons = choice([["Everything", ""], ...Object.entries(REASONS).map(([value, label]) => [label, value])]);
  return filteredPage("Review", { reason: ["Show", reasons] }, async (values, { paging, reload }) => {
    const page = paging(PAGE_SIZE);
    const { counts, pins } = await api.get("console/admin/queue", { ...values, ...page.query });
    const waiting = Object.keys(REASONS).filter((reason) => counts[reason]);
    return [
      h("p", { class: "quiet" }, waiting.map((reason) => `${REASONS[reason]}: ${counts[reason]}`).join(" · ")),
      pins.length ? page.shown(pins).map(card) : empty("Nothing needs your attention."),
      // A decided card leaves the queue, so its next page would skip some.
      pins.length > PAGE_SIZE && h("div", { class: "row pager" }, plainButton("Clear away the decided ones", reload)),
      page.links(pins),
    ];
  });
}

const card = (pin) => pinCard(pin,
  [pin.reason !== pin.origin && badge(REASONS[pin.reason], ["flagged", "broken"].includes(pin.reason) ? "bad" : ""), " ",
    pin.times_asked > 0 && badge(`asked ${count(pin.times_asked, "time")} in 30 days`)],
  pinDecisions(pin, { mayApprove: true }));
