// One question's card, through waiting, its answer or failure, and corrections.

import * as api from "../common/api.js";
import { busy, button, fill, h, plainButton, problem, remark, sentence } from "../common/dom.js";
import { forReader } from "../common/hints.js";
import { code, openEditor } from "../common/sql.js";
import { answerView } from "./answer.js";
import { parametersIn, valuesForm } from "./template.js";

export class Card {
  /** The id of its answer, while that is to be checked for being out of date. */
  watchedId = null;
  answer = null;

  constructor(context) {
    this.context = context;
    this.title = h("h2", { tabindex: -1 });
    this.state = h("div", { role: "status" });
    this.body = h("div", { class: "stack" });
    // It stands apart from the body, so that asking again leaves it as it is.
    this.editing = h("div");
    this.element = h("article", { class: "card stack" }, this.title, this.state, this.body, this.editing);
  }

  ask(asking) {
    this.asking = asking;
    fill(this.title, asking.question, asking.follows && h("small", {}, `Following: ${asking.follows}`));
    return this.#run("console/answers", asking, () => this.again());
  }

  again() {
    return this.ask(this.asking);
  }

  async open(id) {
    fill(this.title, "A linked answer");
    await this.#run(`console/answers/${encodeURIComponent(id)}/run`, undefined, () => this.open(id));
    this.context.checkCards();
  }

  /** Shows a template, whose values are still to be given. */
  fillIn(question, description) {
    fill(this.title, question);
    const ask = (values) => this.ask({ question, arguments: values });
    fill(this.body, valuesForm(parametersIn(question, description), [], ask));
    this.body.querySelector("input").focus();
  }

  markOutdated() {
    this.watchedId = null;
    fill(this.state, remark("This answer is out of date: its SQL has been changed or forgotten since. ",
      plainButton("Ask again", () => this.again())));
  }

  explained(work) {
    return (...values) => work(...values).catch((error) => Promise.reject(forReader(error, this.context.session)));
  }

  async teach({ question }, sql) {
    const seen = this.answer ? Number(this.answer.explanation.pin ?? 0) : null;
    await api.post("teach", { question, sql, seen_pin: seen });
    await this.again();
    this.context.checkCards();
  }

  correct(teachable) {
    openEditor(this.editing, teachable, {
      label: "Save and run",
      save: (sql) => this.teach(teachable, sql),
      explain: (error) => forReader(error, this.context.session),
    });
  }

  /** Forgets or flags the question, and says what came of it. */
  async drop(route, body) {
    const { outcome } = await api.post(route, body);
    this.watchedId = null;
    fill(this.state, remark(`${sentence(outcome)} `, plainButton("Ask again", () => this.again())));
    this.state.querySelector("button").focus();
    this.context.checkCards();
  }

  async #run(route, body, retry) {
    const stop = new AbortController();
    const [activity, clock] = [h("span", { role: "status" }, "Starting"), h("span", { class: "quiet" })];
    const began = Date.now();
    const ticking = setInterval(() => fill(clock, `${Math.round((Date.now() - began) / 1000)} s`), 1000);
    if (this.element.contains(document.activeElement)) this.title.focus();
    [this.answer, this.watchedId] = [null, null];
    fill(this.state);
    fill(this.body, busy(activity, clock, h("button", { type: "button", class: "end", onclick: () => stop.abort() }, "Stop")));
    try {
      this.answer = await api.answer(route, body, (text) => fill(activity, sentence(text)), stop.signal);
      // A colleague's question is withheld if it may say more than its SQL.
      if (!body && this.answer.question) {
        this.asking = { question: this.answer.question, arguments: this.answer.arguments };
        fill(this.title, this.answer.question);
      }
      this.watchedId = this.answer.id;
      fill(this.body, answerView(this.answer, this, !body));
    } catch (error) {
      fill(this.body, stop.signal.aborted ? this.#stopped(retry) : this.#failed(error, retry));
    } finally {
      clearInterval(ticking);
    }
  }

  #stopped(retry) {
    return [h("p", { class: "quiet" }, "Stopped."), h("div", { class: "row" }, plainButton("Try again", retry))];
  }

  #failed(error, retry) {
    const { teachable } = error;
    const notes = h("div");
    const forget = this.explained(() => this.drop("forget", { question: teachable.question }));
    const mayCorrect = teachable && !["NL002", "25006"].includes(error.sqlstate);
    return [
      problem(forReader(error, this.context.session)),
      teachable?.sql && code(teachable.sql),
      teachable?.arguments.length > 0 && valuesForm(parametersIn(teachable.question), teachable.arguments,
        (values) => this.ask({ question: teachable.question, arguments: values })),
      h("div", { class: "row" },
        this.asking && plainButton("Reword it", () => this.context.reword(teachable?.question ?? this.asking.question)),
        mayCorrect && plainButton(teachable.sql ? "Correct it" : "Give the SQL", () => this.correct(teachable)),
        mayCorrect && button("Forget it", notes, forget),
        plainButton("Try again", retry)),
      notes,
    ];
  }
}
