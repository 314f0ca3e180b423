// All stored answers, with for whom each is in force.

import { filteredPage, link, searchBox } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, button, choice, empty, h, remark, when } from "../common/dom.js";
import { code } from "../common/sql.js";
import { pinDecisions } from "./decision.js";

const PAGE_SIZE = 25;

export function pinsPage() {
  const filters = {
    match: ["Words, or a pin's number", searchBox()],
    show: ["Show", choice([["In use", ""], ["Flagged", "flagged"], ["With history", "all"]])],
  };
  return filteredPage("Pins", filters, async (values, { paging }) => {
    const page = paging(PAGE_SIZE);
    const pins = await api.get("admin/pins", { ...values, ...page.query });
    const isNumber = /^\d+$/.test(values.match.trim()) && !page.query.offset;
    const numbered = isNumber ? await api.get("admin/pins", { match: `#${values.match.trim()}`, limit: 1 }) : [];
    const shown = [...numbered, ...page.shown(pins).filter((pin) => pin.id !== numbered[0]?.id)];
    return [shown.length ? shown.map(card) : empty("No such pins."), page.links(pins)];
  });
}

const isVerified = (pin) => !["model", "paraphrase"].includes(pin.origin);

function card(pin) {
  const errors = h("div");
  const restore = button("Restore", errors, async () => {
    await api.post(`admin/pins/${pin.id}/restore`);
    restore.replaceWith(h("p", { role: "status" }, "Its SQL is in use again, as a new pin. ",
      h("a", { href: link("pins", "", { match: pin.question, show: "all" }) }, "Show this question's pins")));
  });
  const mayApprove = Boolean(pin.flag) || !isVerified(pin) || (pin.origin === "taught" && !pin.reviewed_by);
  return pinCard(pin, null, [
    h("p", { class: pin.in_force ? "note" : "remark" }, `${pin.standing}.`),
    pin.retired_at ? [h("div", { class: "row" }, restore), errors] : pinDecisions(pin, { mayApprove }),
  ]);
}

export function pinCard(pin, badges, controls) {
  const tenant = Object.entries(pin.scope.settings ?? {}).map((pair) => `, ${pair.join(" = ")}`).join("");
  const whom = pin.published_to ? `published to ${pin.published_to}` : `of ${pin.scope.login}${tenant}`;
  return h("article", { class: "card stack" },
    h("h2", {}, pin.question, h("small", {}, `Pin ${pin.id}, ${whom} on ${pin.scope.database}, ${when(pin.pinned_at)}`)),
    h("div", { class: "row" }, badges, badge(pin.origin === "model" ? `by the model ${pin.model}` : pin.origin, isVerified(pin) ? "good" : "")),
    pin.flag && remark(`Flag: ${pin.flag}`),
    pin.doubts.map((doubt) => remark(`Warning: ${doubt}.`)),
    pin.origin === "knowledge" && h("p", { class: "quiet" }, "This is from the knowledge file. Change it there too, or the next import brings it back."),
    code(pin.sql), controls);
}
