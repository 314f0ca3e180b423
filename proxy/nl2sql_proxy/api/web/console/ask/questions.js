// The login's own history, with its saved questions.

import { filteredPage, link, searchBox } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, button, choice, empty, h, plainButton, when } from "../common/dom.js";

const PAGE_SIZE = 30;

export function questionsPage(session, ask) {
  const filters = { match: ["Search", searchBox()], saved: ["Show", choice([["All", ""], ["Saved", "true"]])] };
  return filteredPage("My questions", filters, async (values, { paging }) => {
    const page = paging(PAGE_SIZE);
    const entries = await api.get("console/answers", { ...values, ...page.query });
    if (!entries.length) return empty(values.match || values.saved ? "No such questions." : "What you ask here will be listed on this page.");
    return [h("ul", { class: "card entries" }, page.shown(entries).map((entry) => item(entry, session, ask))), page.links(entries)];
  });
}

function item(entry, session, ask) {
  const notes = h("div");
  const text = entry.question + (entry.arguments.length ? ` (${entry.arguments.flat().join(", ")})` : "");
  const save = button("Save", notes, async () => {
    await api.post(`console/answers/${entry.id}/save`, { saved: !entry.saved });
    save.ariaPressed = entry.saved = !entry.saved;
  });
  save.ariaPressed = entry.saved;
  return h("li", { class: "row" },
    h("div", { class: "grow" },
      entry.failed ? [text, " ", badge("failed", "bad")] : h("a", { href: link("answer", entry.id, { in: session.database }) }, text),
      h("small", {}, when(entry.asked_at)), notes),
    plainButton("Ask again", () => ask({ question: entry.question, arguments: entry.arguments })), save);
}
