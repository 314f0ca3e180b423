// The conversation: the newest question stands at the top.

import { answerView } from "./answer.js";
import * as api from "./api.js";
import { fill, h, problem, sentence, submit } from "./dom.js";

export function askPage(session) {
  const input = h("textarea", {
    rows: 1, required: true, "aria-label": "Question", placeholder: `Ask about ${session.database}`,
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      input.form.requestSubmit();
    },
  });
  const cards = h("div", { class: "stack" });
  const welcome = h("div", { class: "welcome" },
    h("h1", {}, "What would you like to know?"),
    h("p", { class: "quiet" },
      "A question only reads. Each answer says what it counted and how, so that you can check it."));

  function ask(asking) {
    welcome.remove();
    const card = h("article", { class: "card stack" });
    cards.prepend(card);
    scrollTo(0, 0);
    run(card, asking, { session, ask });
  }

  function onsubmit(event) {
    event.preventDefault();
    if (input.value.trim()) ask({ question: input.value });
    input.value = "";
  }

  return h("div", { class: "stack" },
    welcome, h("form", { class: "card asker", onsubmit }, input, submit("Ask")), cards);
}

async function run(card, asking, context) {
  const title = () => h("h2", {}, asking.question,
    asking.follows && h("small", {}, `Following: ${asking.follows}`));
  const again = () => run(card, asking, context);
  const stop = new AbortController();
  const activity = h("span", { role: "status" }, "Starting");
  const clock = h("span", { class: "quiet" });
  const began = Date.now();
  const ticking = setInterval(() => fill(clock, `${Math.round((Date.now() - began) / 1000)} s`), 1000);
  fill(card, title(), h("div", { class: "row" }, h("span", { class: "spinner" }), activity, clock,
    h("button", { type: "button", class: "end", onclick: () => stop.abort() }, "Stop")));
  try {
    const answer = await api.ask(asking, (text) => fill(activity, sentence(text)), stop.signal);
    fill(card, title(), answerView(answer, asking, { ...context, again }));
  } catch (error) {
    fill(card, title(),
      stop.signal.aborted ? h("p", { class: "quiet" }, "Stopped.") : problem(error),
      h("div", { class: "row" }, h("button", { type: "button", onclick: again }, "Try again")));
  } finally {
    clearInterval(ticking);
  }
}
