// The admin's pages on stored answers.

import * as api from "./api.js";
import { badge, button, code, empty, form, h, when } from "./dom.js";
import { choice, page, search } from "./monitor.js";

export const reviewPage = () =>
  page("Review", [], async (reload) =>
    list(await api.get("admin/pins", { show: "unreviewed" }), reload, "No taught answer is waiting for review."));

export function pinsPage() {
  const [match, show] = [search(""), choice("Show", { "In use": "current", Flagged: "flagged", "With history": "all" })];
  return page("Pins", [match, show], async (reload) =>
    list(await api.get("admin/pins", { match: match.value, show: show.value }), reload, "No such pins."));
}

const list = (pins, reload, none) => [
  pins.length ? pins.map((pin) => card(pin, reload)) : empty(none),
  pins.length === 100 && empty("These are the latest 100."),
];

function card(pin, reload) {
  const notes = h("div");
  const role = h("input", { required: true, "aria-label": "Role", placeholder: "A role, or public" });
  const act = (action, body) => () => api.post(`admin/pins/${pin.id}/${action}`, body?.()).then(reload);
  const isTaught = pin.origin === "taught" && !pin.retired_at;
  const tenant = Object.entries(pin.scope.settings ?? {}).map((pair) => `, ${pair.join(" = ")}`).join("");
  const whom = pin.published_to ? `the role ${pin.published_to}` : `${pin.scope.login}${tenant}`;
  return h("article", { class: "card stack" },
    h("h2", {}, pin.question, " ", badge(pin.origin, ["model", "paraphrase"].includes(pin.origin) ? "" : "good"),
      h("small", {}, `Pin ${pin.id}, for ${whom} on ${pin.scope.database}, ${when(pin.pinned_at)}`)),
    code(pin.sql),
    pin.flag && h("p", { class: "remark" }, `Flagged: ${pin.flag}`),
    pin.retired_at && h("p", { class: "remark" }, `Out of use since ${when(pin.retired_at)}: ${pin.retired_because}`),
    h("div", { class: "row" },
      (isTaught || pin.retired_at && pin.flag) && !pin.reviewed_by && button(pin.retired_at ? "Dismiss" : "Approve", notes, act("approve")),
      (pin.retired_at || pin.flag) && button(pin.retired_at ? "Restore" : "Clear the flag", notes, act("restore")),
      !pin.retired_at && button("Forget", notes, act("forget")),
      isTaught && form("row end", notes, act("publish", () => ({ role: role.value.trim() })),
        role, h("button", { type: "submit" }, "Publish"))),
    notes);
}
