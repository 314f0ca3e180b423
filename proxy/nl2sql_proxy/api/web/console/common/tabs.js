// Tabs, which the arrow keys move between. Each view is made when it is first shown.

import { fill, h } from "./dom.js";

export function tabs(views, aside, first) {
  const panel = h("div", { role: "tabpanel", class: "stack" });
  const made = {};
  const buttons = Object.keys(views).map((name) => h("button", { type: "button", role: "tab", onclick: () => select(name) }, name));

  function select(name) {
    for (const each of buttons) {
      each.ariaSelected = each.textContent === name;
      each.tabIndex = each.textContent === name ? 0 : -1;
    }
    panel.ariaLabel = name;
    fill(panel, (made[name] ??= views[name]()));
  }

  function onkeydown({ key, target }) {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
    if (!step) return;
    const next = buttons.at((buttons.indexOf(target) + step) % buttons.length);
    next.focus();
    next.click();
  }

  select(first);
  return [h("div", { class: "row tabs" }, h("div", { role: "tablist", onkeydown }, buttons), aside), panel];
}
