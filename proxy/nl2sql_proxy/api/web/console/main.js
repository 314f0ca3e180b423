// Signing in, and moving between the pages.

import * as api from "./api.js";
import { askPage } from "./ask.js";
import { field, fill, form, h, problem, submit } from "./dom.js";
import { driftPage, historyPage, usagePage } from "./monitor.js";
import { pinsPage, reviewPage } from "./pins.js";
import { schemaPage } from "./schema.js";

const ADMIN_PAGES = {
  Usage: usagePage, History: historyPage, Review: reviewPage, Pins: pinsPage, Drift: driftPage,
};

const brand = () => h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "nl2sql");

function showSignIn(reason) {
  onhashchange = null;
  const notes = h("div", {}, reason && problem(reason));
  const user = h("input", { required: true, autocomplete: "username", autocapitalize: "none" });
  const password = h("input", { type: "password", autocomplete: "current-password" });
  const database = h("input", { placeholder: "The usual one", autocapitalize: "none" });
  const signIn = async () =>
    showConsole(await api.signIn({ user: user.value, password: password.value, database: database.value }));
  fill(document.body, h("main", { class: "gate" },
    form("card stack", notes, signIn,
      h("h1", {}, brand()),
      h("p", { class: "quiet" }, "Sign in with your database login. You will see what it may see."),
      field("User", user), field("Password", password), field("Database", database),
      notes, submit("Sign in"))));
  user.focus();
}

function showConsole(session) {
  const conversation = askPage(session);
  const pages = { Ask: () => conversation, Schema: schemaPage, ...(session.admin && ADMIN_PAGES) };
  const navigation = h("nav");
  const main = h("main");
  onhashchange = () => {
    const names = Object.keys(pages);
    const shown = names.find((name) => location.hash.startsWith(`#${name.toLowerCase()}`)) ?? "Ask";
    fill(navigation, names.map((name) =>
      h("a", { href: `#${name.toLowerCase()}`, "aria-current": name === shown && "page" }, name)));
    fill(main, pages[shown](location.hash.split("/")[1] ?? ""));
    document.title = `${shown} · nl2sql`;
  };
  fill(document.body,
    h("header", {}, brand(), navigation,
      h("div", { class: "who" },
        h("span", { class: "quiet" }, `${session.user} on ${session.database}`),
        h("button", { type: "button", onclick: api.signOut }, "Sign out"))),
    main);
  onhashchange();
  main.querySelector("textarea")?.focus();
}

addEventListener("signedout", (event) => showSignIn(event.detail));
if (api.hasToken()) api.get("session").then(showConsole, showSignIn);
else showSignIn();
