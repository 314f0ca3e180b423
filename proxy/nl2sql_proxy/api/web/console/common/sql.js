// Shows SQL with highlighting, and lets it be edited and tried.

import * as api from "./api.js";
import { attempt, button, count, fill, h, plainButton, submit, table } from "./dom.js";

const KEYWORDS = `all and any as asc between by case cast cross desc distinct else end except exists false filter
  from full group having ilike in inner intersect interval is join lateral left like limit not null nulls offset
  on or order outer over partition recursive right select then true union using when where with`.split(/\s+/);
const TOKENS = /(--.*|\/\*[^]*?(?:\*\/|$))|('(?:[^']|'')*'?)|("[^"]*"|`[^`]*`)|(\b\d+(?:\.\d+)?\b)|(?<!:)(:[a-z_]\w*)|(\w+)/gi;
const KINDS = ["comment", "text", "", "number", "text"];

function highlighted(sql) {
  const parts = [];
  let end = 0;
  for (const match of sql.matchAll(TOKENS)) {
    const isKeyword = KEYWORDS.includes(match[6]?.toLowerCase());
    const kind = isKeyword ? "keyword" : KINDS[match.slice(1).findIndex(Boolean)];
    if (!kind) continue;
    parts.push(sql.slice(end, match.index), h("span", { class: `sql-${kind}` }, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, sql.slice(end)];
}

export const code = (sql) => h("pre", {}, h("code", {}, highlighted(sql)));

export async function previewOf(teachable) {
  const { columns, rows, truncated } = await api.post("console/preview", teachable);
  const size = `${truncated ? "the first " : ""}${count(rows.length, "row")}`;
  return [h("p", { class: "quiet" }, `Preview, under your own login: ${size}.`), table(columns, rows)];
}

/** A text area whose letters are invisible, over the same text in colour. */
function editor(sql) {
  const colours = h("pre", { "aria-hidden": "true" });
  const input = h("textarea", { "aria-label": "The right SQL", spellcheck: "false", autocapitalize: "none", required: true }, sql);
  const paint = () => fill(colours, highlighted(input.value), "\n");
  input.addEventListener("input", paint);
  paint();
  return { input, element: h("div", { class: "editor" }, colours, input) };
}

/**
 * Opens an editor in `place`, unless one is open there. Only Cancel and a successful `save` close it.
 * `teachable` has the question, the SQL to start from, and any arguments and database.
 */
export function openEditor(place, teachable, { label, save, extras, explain = (error) => error }) {
  if (!place.firstChild) {
    const opener = document.activeElement;
    const { input, element } = editor(teachable.sql);
    const [errors, rows] = [h("div"), h("div", { class: "stack", role: "status" })];
    const explained = (work) => () => work().catch((error) => Promise.reject(explain(error)));
    const close = () => {
      fill(place);
      opener.focus();
    };
    const preview = explained(async () => {
      fill(rows);
      fill(rows, await previewOf({ ...teachable, sql: input.value }));
    });
    const onsubmit = (event) => {
      event.preventDefault();
      attempt(event.target.querySelector("[type=submit]"), errors, explained(() => save(input.value).then(() => fill(place))));
    };
    fill(place, h("form", { class: "stack editing", onsubmit },
      h("strong", {}, "The right SQL"), element, extras, errors,
      h("div", { class: "row" }, submit(label), button("Preview", errors, preview), plainButton("Cancel", close)),
      rows));
  }
  place.querySelector("textarea").focus();
}
