// Signing in, and moving between the pages.

import { driftPage } from "./admin/drift.js";
import { historyPage } from "./admin/history.js";
import { knowledgePage } from "./admin/knowledge.js";
import { pinsPage } from "./admin/pins.js";
import { reviewPage } from "./admin/review.js";
import { usagePage } from "./admin/usage.js";
import { conversation } from "./ask/page.js";
import { questionsPage } from "./ask/questions.js";
import { here } from "./common/address.js";
import * as api from "./common/api.js";
import { field, fill, form, h, problem, submit } from "./common/dom.js";
import { schemaPage } from "./schema/page.js";

const ADMIN_PAGES = {
  review: ["Review", reviewPage],
  history: ["History", historyPage],
  pins: ["Pins", pinsPage],
  knowledge: ["Knowledge", knowledgePage],
  usage: ["Usage", usagePage],
  drift: ["Drift", driftPage],
};

const brand = () => h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "nl2sql");

function showSignIn(reason) {
  onhashchange = null;
  const notes = h("div", {}, reason && problem(reason));
  const user = h("input", { required: true, autocomplete: "username", autocapitalize: "none" });
  const password = h("input", { type: "password", autocomplete: "current-password" });
  const database = h("input", {
    placeholder: "The usual one", autocapitalize: "none", value: here().filters.get("in"),
  });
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
  const asking = conversation(session);
  const pages = {
    ask: ["Ask", asking.show],
    questions: ["My questions", () => questionsPage(session, asking.ask)],
    schema: ["Schema", schemaPage()],
    ...(session.admin && ADMIN_PAGES),
  };
  const navigation = h("nav", { "aria-label": "Pages" });
  const main = h("main", { tabindex: -1 });
  onhashchange = () => {
    const shown = Object.hasOwn(pages, here().page) ? here().page : "ask";
    const [title, page] = pages[shown];
    fill(navigation, Object.entries(pages).map(([name, [label]]) =>
      h("a", { href: `#${name}`, "aria-current": name === shown && "page" }, label)));
    const content = page(session);
    if (content !== main.firstChild) fill(main, content);
    document.title = `${title} · nl2sql`;
    if (!main.contains(document.activeElement)) {
      (main.querySelector(".asker textarea") ?? main).focus({ preventScroll: true });
    }
    scrollTo(0, history.state?.scrolled ?? 0);
  };
  fill(document.body,
    h("header", {},
      h("button", { type: "button", class: "skip", onclick: () => main.focus() }, "Skip to the content"),
      brand(), navigation,
      h("div", { class: "who" },
        h("span", { class: "quiet" }, `${session.user} on ${session.database}`),
        h("button", { type: "button", onclick: api.signOut }, "Sign out"))),
    main);
  onhashchange();
}

addEventListener("signedout", (event) => showSignIn(event.detail));
if (await api.findToken()) api.get("session").then(showConsole, showSignIn);
else showSignIn();
