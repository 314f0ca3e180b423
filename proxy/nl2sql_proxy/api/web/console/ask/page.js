// The conversation: the newest question stands at the top.

import { here } from "../common/address.js";
import * as api from "../common/api.js";
import { h, submit } from "../common/dom.js";
import { Card } from "./card.js";
import { offers, suggestions } from "./suggestions.js";

const CHECK_EVERY_MS = 30_000;
const MOST_CHECKED = 20;

export function conversation(session) {
  const cards = [];
  const list = h("div", { class: "stack" });
  const input = h("textarea", {
    rows: 1, required: true, "aria-label": "Question", placeholder: `Ask about ${session.database}`,
  });
  const context = { session, ask, reword, checkCards };

  function add() {
    page.classList.add("begun");
    const card = new Card(context);
    cards.unshift(card);
    list.prepend(card.element);
    scrollTo(0, 0);
    return card;
  }

  function ask(asking) {
    location.hash = "ask";
    add().ask(asking);
  }

  function reword(question) {
    input.value = question;
    input.focus();
  }

  function use({ kind, question, description }) {
    input.value = "";
    if (kind === "template") add().fillIn(question, description);
    else ask({ question });
  }

  function onsubmit(event) {
    event.preventDefault();
    if (input.value.trim()) ask({ question: input.value });
    input.value = "";
  }

  /** Marks the cards whose question has been given other SQL since. */
  async function checkCards() {
    const watched = cards.filter((card) => card.watchedId).slice(0, MOST_CHECKED);
    if (!watched.length || document.hidden || !page.isConnected) return;
    const ids = watched.map((card) => card.watchedId);
    const outdated = await api.post("console/answers/outdated", { ids }).catch(() => []);
    for (const card of watched) if (outdated.includes(card.watchedId)) card.markOutdated();
  }

  function show() {
    const { page: name, argument } = here();
    if (name === "answer" && cards[0]?.answer?.id !== argument) add().open(argument);
    else setTimeout(checkCards);
    return page;
  }

  const page = h("div", { class: "stack conversation" },
    h("div", { class: "welcome" },
      h("h1", {}, "What would you like to know?"),
      h("p", { class: "quiet" }, "A question only reads. Each answer says what it counted and how, so that you can check it.")),
    h("form", { class: "card asker", onsubmit }, input, submit("Ask"), suggestions(input, use)),
    offers(use), list);
  setInterval(checkCards, CHECK_EVERY_MS);
  document.addEventListener("visibilitychange", checkCards);
  addEventListener("focus", checkCards);
  return { show, ask };
}
