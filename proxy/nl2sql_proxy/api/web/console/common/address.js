// The address holds the page, its filters and the place in it, so that Back, reloading and links all work.

import { afterPause, empty, field, h, loader } from "./dom.js";

history.scrollRestoration = "manual";
// Just before the page is left. Saving at every scroll would run into the browser's limit.
for (const kind of ["click", "keydown"]) {
  addEventListener(kind, (event) => {
    if (event.target.closest?.("a")) history.replaceState({ scrolled: scrollY }, "");
  }, { capture: true });
}

/** Reads an address of the form #page/argument?filters. */
export function here() {
  const [path, query] = location.hash.slice(1).split("?");
  const [page, argument = ""] = path.split("/");
  return { page, argument: new URLSearchParams(`a=${argument}`).get("a"), filters: new URLSearchParams(query) };
}

export function link(page, argument = "", filters = {}) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
  return `#${page}${argument && `/${encodeURIComponent(argument)}`}${query && `?${query}`}`;
}

export const searchBox = () => h("input", { type: "search" });

/**
 * Makes a page that is loaded again whenever one of its filters changes.
 * `filters` has a label and a control under each name. `load` gets their values, and the tools for paging.
 */
export function filteredPage(title, filters, load) {
  const { page, argument, filters: given } = here();
  const controls = Object.entries(filters).map(([name, [, control]]) => [name, control]);
  const values = () => Object.fromEntries(controls.map(([name, control]) => [name, control.value]));
  let number = Math.max(1, parseInt(given.get("page"), 10) || 1);
  const paging = (size) => ({
    // One more than is shown tells whether there is a next page.
    query: { limit: size + 1, offset: size * (number - 1) },
    shown: (found) => found.slice(0, size),
    links: (found) => pager(number, found.length > size, (to) => link(page, argument, { ...values(), page: to })),
  });
  const content = h("div", { class: "stack" }, empty("Loading…"));
  const reload = loader(content, () => load(values(), { reload, paging }));
  const reloadSoon = afterPause(reload);
  for (const [name, control] of controls) {
    if (given.has(name)) control.value = given.get(name);
    control.addEventListener("input", () => {
      number = 1;
      history.replaceState(null, "", link(page, argument, values()));
      reloadSoon();
    });
  }
  reload().then(() => content.isConnected && history.state?.scrolled && scrollTo(0, history.state.scrolled));
  return h("div", { class: "stack" },
    h("h1", {}, title),
    h("div", { class: "filters" }, Object.values(filters).map(([label, control]) => field(label, control))),
    content);
}

const pager = (number, hasMore, to) => (number > 1 || hasMore) && h("div", { class: "row pager" },
  number > 1 && h("a", { href: to(number - 1) }, "Previous page"),
  h("span", { class: "quiet" }, `Page ${number}`),
  hasMore && h("a", { href: to(number + 1) }, "Next page"));
