// Suspended turns, each with its options as buttons.

import * as api from "./api.js";
import { asText, byId, html, linkTo, reconcile } from "./dom.js";

const KINDS = {
  tool_approval: ["Approval", "wait"],
  unknown_outcome: ["Unknown outcome", "bad"],
  mismatch: ["Workflow changed", "bad"],
};

export function drawInbox(pending, answered) {
  byId("waiting").textContent = pending.length ? `${pending.length} waiting` : "";
  reconcile(
    byId("inbox"),
    pending.length ? pending : [null],
    (entry) => entry && JSON.stringify([entry.conversation_id, entry.turn_id, entry.question]),
    (entry) => (entry ? card(entry, answered) : html("p", { class: "empty" }, "Nothing is waiting for a person.")),
  );
}

function card(entry, answered) {
  const [title, tone] = KINDS[entry.until] ?? [`Waiting for ${entry.until}`, "wait"];
  const problem = html("p", { class: "notice", role: "alert", hidden: true });
  const result = html("input", { "aria-label": "Result", placeholder: "If it was applied, its result (JSON or text)" });

  async function choose({ payload }, click) {
    if (click.detail > 1) return; // The second half of a double click would land on the next question.
    const signal = { ...payload };
    if (payload.resolution === "applied" && result.value) signal.result = jsonOrText(result.value);
    for (const button of buttons) button.disabled = true;
    try {
      await api.signal(entry.conversation_id, entry.turn_id, signal);
      answered(entry.conversation_id);
    } catch (error) {
      problem.textContent = error.message;
      problem.hidden = false;
      for (const button of buttons) button.disabled = false;
    }
  }

  // Only an approval has a usual answer. No way of settling an unknown outcome is suggested.
  const buttons = entry.options.map((option) =>
    html("button", { class: option.payload.approved === true && "primary", onclick: (click) => choose(option, click) }, option.label));
  const args = Object.entries(entry.args ?? {});
  const uncertain = entry.until === "unknown_outcome";
  const lookUp = uncertain ? [["idempotency_key", entry.idempotency_key], ["running_until_ms", new Date(entry.running_until_ms).toLocaleString()]] : [];
  return html("article", { class: `question ${tone}` },
    html("header", {},
      html("span", { class: "chip" }, title),
      html("a", { class: "muted cut", href: linkTo(entry.conversation_id) }, `${entry.conversation_id} →`)),
    html("p", {}, entry.message),
    entry.text ? html("blockquote", {}, entry.text) : null,
    facts(args),
    facts(lookUp),
    uncertain && result,
    html("footer", {}, buttons),
    problem);
}

// Marks that hide or reorder text are spelled out, so that what a person reads is what they approve.
const visible = (text) => text.replace(/(?![\n\u200d])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

const facts = (pairs) =>
  pairs.length > 0 && html("dl", {}, pairs.flatMap(([name, value]) => [html("dt", {}, visible(name)), html("dd", {}, visible(asText(value)))]));

function jsonOrText(text) {
  try {
    return api.parse(text);
  } catch {
    return text;
  }
}
