// Offers the verified questions, templates and metrics: on the empty page, and while typing.

import * as api from "../common/api.js";
import { afterPause, badge, fill, h } from "../common/dom.js";

const KINDS = { question: "Verified questions", template: "Templates", metric: "Metrics" };
const MOST_OFFERED = 6;
let latest = [];

const examples = (match) => api.get("examples", { match }).then((found) => found.examples, () => []);

export function offers(use) {
  const place = h("div", { class: "offers" });
  examples().then((all) => {
    latest = all;
    fill(place, Object.entries(KINDS).map(([kind, title]) => {
      const own = all.filter((example) => example.kind === kind).slice(0, MOST_OFFERED);
      return own.length > 0 && h("section", { class: "stack" }, h("h2", {}, title), own.map((example) =>
        h("button", { type: "button", onclick: () => use(example) },
          example.question, kind === "metric" && h("small", {}, example.description))));
    }));
  });
  return place;
}

/** Returns the list under the input. Enter asks what was typed, unless the arrow keys have picked another. */
export function suggestions(input, use) {
  const list = h("ul", { id: "suggestions", role: "listbox", "aria-label": "Suggestions", hidden: true });
  let [shown, picked] = [[], -1];
  input.setAttribute("aria-autocomplete", "list");
  input.setAttribute("aria-controls", list.id);

  function show(found, place = -1) {
    [shown, picked] = [found, place];
    list.hidden = !found.length;
    if (place < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", `suggestion-${place}`);
    fill(list, found.map((example, number) => h("li", {
      id: `suggestion-${number}`, role: "option", "aria-selected": String(number === place),
      onmousedown(event) {
        event.preventDefault();
        take(example);
      },
    }, example.question, " ", badge(example.kind === "question" ? "verified" : example.kind, "good"))));
  }

  function take(example) {
    show([]);
    use(example);
  }

  async function look() {
    const typed = input.value;
    const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return show([]);
    // The server goes by whole words, and the last one may be half typed.
    const known = [...latest, ...await examples(typed)];
    const fits = ({ question }) => words.every((word) => question.toLowerCase().includes(word));
    const ordered = [...known.filter(fits), ...known.slice(latest.length)];
    const distinct = new Map(ordered.map((example) => [example.question, example]));
    if (input.value === typed && document.activeElement === input) show([...distinct.values()].slice(0, MOST_OFFERED));
  }

  input.addEventListener("input", afterPause(look));
  input.addEventListener("blur", () => show([]));
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && shown.length) {
      event.preventDefault();
      show(shown, Math.max(-1, Math.min(shown.length - 1, picked + step)));
    } else if (event.key === "Escape") {
      show([]);
    } else if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      if (picked >= 0) return take(shown[picked]);
      show([]);
      input.form.requestSubmit();
    }
  });
  return list;
}
