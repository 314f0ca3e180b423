// The tables that the login may read. The page is kept, so that coming back finds it as it was left.

import { here, link } from "../common/address.js";
import * as api from "../common/api.js";
import { afterPause, count, empty, field, h, loader } from "../common/dom.js";
import { tableView } from "./table.js";

export function schemaPage() {
  const match = h("input", { type: "search", placeholder: "A table, a column or a topic" });
  const list = h("div", { class: "card tables" }, empty("Reading the schema…"));
  const details = h("div", { class: "stack" });
  const page = h("div", { class: "stack" },
    h("h1", {}, "Schema"),
    h("div", { class: "split" }, h("div", { class: "stack" }, field("Search", match), list), details));
  const scrolled = new Map();
  let [listed, described, best] = [null, null, ""];

  const chosen = () => here().argument || best;
  const addressOf = (name) => link("schema", name, { match: match.value });

  const search = loader(list, async () => {
    const text = (listed = match.value);
    const { tables, total, has_words: hasWords } = await api.get("console/tables", { match: text });
    if (text === listed) best = tables[0]?.name ?? "";
    if (!total) return empty("No table that you may read has those words.");
    return [
      !hasWords && h("p", { class: "quiet" }, "No table has those words. These come nearest."),
      tables.map(({ name, columns }) => h("a", { href: addressOf(name), "data-name": name },
        name, columns.length > 0 && h("small", {}, columns.join(", ")))),
      h("p", { class: "quiet" }, tables.length < total ? `The first ${tables.length} of ${total}` : count(total, "table")),
    ];
  });

  const describe = loader(details, async () =>
    described && tableView(await api.get("console/table", { name: described }), addressOf, match.value));

  async function update() {
    if (listed !== match.value) await search();
    if (here().page !== "schema") return;
    list.scrollTop = scrolled.get(listed) ?? 0;
    for (const each of list.querySelectorAll("a")) each.ariaCurrent = each.dataset.name === chosen() || null;
    if (described === chosen()) return;
    described = chosen();
    await describe();
    if (history.state?.scrolled) scrollTo(0, history.state.scrolled);
  }

  list.addEventListener("scroll", () => list.isConnected && scrolled.set(listed, list.scrollTop));
  match.addEventListener("input", afterPause(() => {
    if (here().page !== "schema") return;
    history.replaceState(null, "", addressOf(""));
    update();
  }));

  return () => {
    match.value = here().filters.get("match") ?? "";
    setTimeout(update);
    return page;
  };
}
