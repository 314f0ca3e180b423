// The buttons under an answer: feedback, saving, sharing, a summary and the download.

import { link } from "../common/address.js";
import * as api from "../common/api.js";
import { badge, busy, button, field, fill, form, h, plainButton, remark, submit } from "../common/dom.js";

const LONGEST_FILE_NAME = 80;

export function actions(answer, card, isLink) {
  const { teachable } = answer;
  const { session } = card.context;
  const [errors, notes, flagging] = [h("div"), h("div", { role: "status" }), h("div")];
  const action = (label, work) => button(label, errors, card.explained(async () => work()));

  function flag() {
    const opener = document.activeElement;
    const reason = h("input", { required: true, maxlength: 500 });
    const failures = h("div");
    const send = card.explained(async () => {
      await card.drop("flag", { question: teachable.question, reason: reason.value });
      fill(flagging);
    });
    const cancel = () => {
      fill(flagging);
      opener.focus();
    };
    if (!flagging.firstChild) {
      fill(flagging, form("stack editing", failures, send, field("What is wrong?", reason), failures,
        h("div", { class: "row" }, submit("Tell the admins"), plainButton("Cancel", cancel))));
    }
    flagging.querySelector("input").focus();
  }

  const save = action("Save", async () => {
    await api.post(`console/answers/${answer.id}/save`, { saved: !answer.saved });
    save.ariaPressed = answer.saved = !answer.saved;
  });
  save.ariaPressed = answer.saved;

  async function share() {
    const address = String(new URL(link("answer", answer.id, { in: session.database }), location.href));
    const input = h("input", { readonly: true, value: address });
    // A page without HTTPS has no clipboard.
    const isCopied = await navigator.clipboard?.writeText(address).then(() => true, () => false);
    fill(notes, field(`${isCopied ? "Copied. " : ""}This link runs the SQL under its reader's own login`, input));
    input.select();
  }

  async function summarise() {
    fill(notes, busy("Writing a summary"));
    const fresh = await api.answer("ask/stream", { ...card.asking, expected_sql: answer.sql, summary: true }, () => {})
      .finally(() => fill(notes));
    if (JSON.stringify(fresh.rows) !== JSON.stringify(answer.rows)) {
      throw Object.assign(new Error("the rows have changed since"), { hint: "Ask again." });
    }
    fill(notes, fresh.summary
      ? h("p", { class: "summary" }, fresh.summary, " ", badge("Written by the model"))
      : remark(fresh.remarks.at(-1)));
  }

  return [
    h("div", { class: "row" },
      answer.is_current && [
        !answer.explanation.verified && action("This is right", () => card.teach(teachable, teachable.sql)),
        plainButton("This is wrong", flag),
        plainButton("Correct it", () => card.correct(teachable)),
        action("Forget it", () => card.drop("forget", { question: teachable.question })),
      ],
      h("span", { class: "end row" },
        !answer.shared_by && save,
        action("Link", share),
        session.summaries && !isLink && action("Summarise", summarise),
        action("Download CSV", () => download(answer, notes)))),
    errors, notes, flagging,
  ];
}

async function download({ id, question, arguments: values }, notes) {
  const stop = new AbortController();
  const bar = h("progress", { "aria-label": "Download" });
  fill(notes, h("div", { class: "row" }, bar,
    "Running the SQL again for all its rows, so they may differ from those above.", plainButton("Stop", () => stop.abort())));
  try {
    const file = await api.file(`console/answers/${id}/csv`, (value, max) => Object.assign(bar, { max, value }), stop.signal);
    const words = [question, ...values.flat()].join(" ").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["answer"];
    const name = `${[...words.join("-")].slice(0, LONGEST_FILE_NAME).join("")}.csv`;
    const href = URL.createObjectURL(file);
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    fill(notes, h("p", { class: "note" }, `Saved as ${name}. The SQL ran again for it, so its rows are as they are now.`));
  } catch (error) {
    fill(notes);
    if (!stop.signal.aborted) throw error;
  }
}
