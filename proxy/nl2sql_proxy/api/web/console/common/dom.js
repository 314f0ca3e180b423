// Builds the page from nodes. Text is only ever appended as text, never parsed as HTML.

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  dress(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const sentence = (text) =>
  /^[a-z]+( |$)/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const when = (time) =>
  time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const empty = (text) => h("p", { class: "empty" }, text);

export const remark = (...content) => h("p", { class: "remark" }, content);

export const section = (title, ...content) => h("section", { class: "card stack" }, h("h2", {}, title), content);

export const busy = (...content) => h("div", { class: "row" }, h("span", { class: "spinner" }), content);

/** Each option is a label with its value. */
export const choice = (options, chosen) =>
  h("select", {}, options.map(([label, value]) => h("option", { value, selected: value === chosen }, label)));

/** Each pair is a name with its detail. One without a detail is left out. */
export const details = (pairs) =>
  h("dl", {}, pairs.filter(([, detail]) => detail || detail === 0).map(([name, detail]) => [h("dt", {}, name), h("dd", {}, detail)]));

export const problem = (error) =>
  h("div", { class: "problem", role: "alert" },
    h("strong", {}, sentence(error.message)), error.hint && h("p", {}, error.hint));

export const field = (label, control) => h("label", {}, h("span", {}, label), control);

/** Runs the work once at a time, and shows any error in `place`. The control keeps the focus. */
export async function attempt(control, place, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = true;
  fill(place);
  try {
    await work();
  } catch (error) {
    fill(place, problem(error));
  } finally {
    control.ariaDisabled = null;
  }
}

/** The second click of a double click does nothing, since another button may by then be in its place. */
export const button = (label, place, work, style = "") =>
  h("button", {
    type: "button", class: style, onclick: (event) => event.detail < 2 && attempt(event.currentTarget, place, work),
  }, label);

export const plainButton = (label, onclick) => h("button", { type: "button", onclick }, label);

export const form = (style, place, work, ...children) =>
  h("form", {
    class: style,
    onsubmit(event) {
      event.preventDefault();
      attempt(event.target.querySelector("[type=submit]"), place, work);
    },
  }, children);

export const submit = (label) => h("button", { type: "submit", class: "primary" }, label);

/** Each column is a name and a kind. */
export function table(columns, rows) {
  const style = (place) => columns[place].kind;
  const cell = (value, place) =>
    h("td", { class: style(place) }, value === null ? h("span", { class: "null" }, "null") : value);
  return h("div", { class: "scroll", tabindex: 0 },
    h("table", {},
      h("thead", {}, h("tr", {}, columns.map(({ name }, place) => h("th", { class: style(place), scope: "col" }, name)))),
      h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell))))));
}

export const named = (...names) => names.map((name) => ({ name }));

export const numbered = (...names) => names.map((name) => ({ name, kind: "number" }));

/** Calls the function once the calls have paused, as typing does. */
export function afterPause(work) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, 200);
  };
}

/** Shows what `load` gives. Of overlapping loads, the last one wins. */
export function loader(place, load) {
  let latest = 0;
  return async () => {
    const own = ++latest;
    const content = await load().catch(problem);
    if (own === latest) fill(place, content);
  };
}
