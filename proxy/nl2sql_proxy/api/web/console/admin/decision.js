// The buttons by which an admin decides on a pin or corrects a question, and undoes that.

import * as api from "../common/api.js";
import { button, count, field, fill, form, h, plainButton, remark, submit } from "../common/dom.js";
import { code, openEditor, previewOf } from "../common/sql.js";

const SEEN_BY_ALL = "They will all see the question and the SQL, with any values in them, whichever tenant they are. "
  + "It runs under each one's own rights, so it fails for a login that may not read its tables.";

/**
 * Returns the controls for a pin. After a decision they give way to its outcome and Undo.
 * The card stays where it is, so that nothing else moves under the pointer.
 */
export function pinDecisions(pin, { mayApprove }) {
  const teachable = { question: pin.question, sql: pin.sql, database: pin.scope.database };
  const [errors, rows, editing, publishing] = [h("div"), h("div", { role: "status" }), h("div"), h("div")];
  const { place, decide } = decisionPlace({ pin: pin.id });

  const preview = async () => fill(rows, await previewOf(teachable));

  // An open editor holds the SQL that is meant.
  const edited = () => editing.querySelector("textarea")?.value;
  const approve = (sql) => decide(sql && sql !== pin.sql ? "Corrected and approved" : "Approved", { action: "approve", sql });
  const edit = () => openEditor(editing, teachable, { label: "Save and approve", save: approve });

  function publish() {
    const role = h("input", { required: true, placeholder: "A role, a login, or public" });
    const [failures, reach] = [h("div"), h("div", { class: "stack", role: "status" })];
    const send = () => decide(`Published to ${role.value.trim()}`, {
      action: "publish", role: role.value.trim(), sql: edited(),
    }).then(() => fill(publishing));
    async function showReach() {
      if (!role.reportValidity()) return;
      const found = await api.get(`admin/pins/${pin.id}/reach`, { role: role.value.trim() });
      fill(reach, found.logins?.length > 0 && h("p", {}, `It would reach ${count(found.logins.length, "login")}: ${found.logins.join(", ")}`),
        h("p", {}, `What would go before it: ${found.overridden_by.join("; ")}.`), found.warnings.map((text) => remark(text)));
    }
    if (!publishing.firstChild) {
      fill(publishing, form("stack editing", failures, send, field("Publish to", role),
        h("p", { class: "quiet" }, SEEN_BY_ALL), reach, failures,
        h("div", { class: "row" }, submit("Publish it"), button("Whom would it reach?", failures, showReach), plainButton("Cancel", () => fill(publishing)))));
    }
    publishing.querySelector("input").focus();
  }

  return place(
    h("div", { class: "row" },
      mayApprove && button("Approve", errors, () => approve(edited())),
      button("Reject", errors, () => decide("Rejected", { action: "reject" })),
      button("Preview", errors, preview), plainButton("Edit", edit), plainButton("Publish", publish)),
    errors, rows, editing, publishing);
}

/** Returns the controls that give a question from the audit log its right SQL. */
export function correction({ question, database, login, sql, rejected_sql: rejected }) {
  const editing = h("div");
  const role = h("input", { required: true, value: login });
  const { place, decide } = decisionPlace({ action: "publish", question, database });
  const edit = () => openEditor(editing, { question, database, sql: sql ?? rejected ?? "" }, {
    label: "Publish it",
    extras: [field("For this login or role, or public", role), h("p", { class: "quiet" }, SEEN_BY_ALL)],
    save: (right) => decide(`Corrected for ${role.value.trim()}`, { sql: right, role: role.value.trim() }),
  });
  return place(h("div", { class: "row" }, plainButton("Correct it", edit)), editing);
}

function decisionPlace(subject) {
  const [controls, outcome] = [h("div", { class: "stack" }), h("div", { class: "stack", role: "status" })];

  async function decide(done, body) {
    const { id, warnings } = await api.post("console/admin/decisions", { ...subject, ...body });
    const errors = h("div");
    const before = body.sql && controls.closest("article, details").querySelector("pre");
    if (before) before.hidden = true;
    const undo = button("Undo", errors, async () => {
      await api.post(`console/admin/decisions/${id}/undo`);
      fill(outcome);
      controls.hidden = false;
      if (before) before.hidden = false;
      controls.querySelector("button").focus();
    });
    controls.hidden = true;
    fill(outcome, body.sql && code(body.sql), h("div", { class: "row decided" }, h("strong", { class: "grow" }, `${done}.`), undo),
      warnings.map((text) => remark(text)), errors);
    undo.focus();
  }

  return { decide, place: (...content) => [fill(controls, content), outcome] };
}
