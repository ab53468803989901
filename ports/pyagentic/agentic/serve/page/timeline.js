// A turn as its two messages, with the events that led from one to the other between them.

import { asText, duration, html, plural } from "./dom.js";

export const STATUS_TONES = {
  completed: "good", suspended: "wait", running: "accent", rejected: "bad", unverified: "bad", failed: "bad",
};

const call = ({ tool, args }) => `${tool}(${Object.entries(args ?? {}).map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(", ")})`;
const returned = ({ tool, result }) => `${tool} → ${asText(result)}`;
const failed = ({ tool, error, reason }) => [tool, error ?? reason].filter(Boolean).map(asText).join(": ");
const nothing = () => "";

function answer({ signal, signal_sender: sender }) {
  const said = signal.resolution?.replace?.("_", " ") ?? (signal.approved === false ? "denied" : "approved");
  return sender === "anonymous" ? said : `${said} by ${sender}`;
}

// For each type of event, its tone and the gist of its payload. A type from a later version shows all of it.
const EVENTS = {
  turn_received: ["plain", ({ user_id: user }) => `from ${user}`],
  routed: ["accent", ({ path, handoff_from: from }) => (from ? `${from} → ${path}` : path)],
  brain_started: ["plain", ({ brain }) => brain],
  retrieved: ["call", ({ ids }) => ids.join(", ")],
  llm_called: ["accent", ({ calls, text }) => (calls ? `asks for ${calls.map(({ tool }) => tool).join(", ")}` : text)],
  tool_intent: ["call", call],
  tool_called: ["call", returned],
  delegated: ["call", returned],
  tool_failed: ["bad", failed],
  tool_refused: ["bad", ({ tool }) => tool],
  unknown_outcome: ["bad", failed],
  reply_drafted: ["plain", ({ reply }) => reply],
  verification_failed: ["bad", ({ reason }) => reason],
  guardrail_rejected: ["bad", ({ reason }) => reason],
  limit_exceeded: ["bad", ({ limit }) => limit],
  memory_written: ["plain", ({ messages }) => plural(messages.length, "message")],
  timer_scheduled: ["plain", ({ timer_id: id }) => id],
  timer_fired: ["accent", ({ timer_id: id }) => id],
  compensation_started: ["wait", nothing],
  compensation_step: ["wait", returned],
  compensation_failed: ["bad", failed],
  compensation_completed: ["wait", nothing],
  turn_suspended: ["wait", (payload) => (payload.tool ? call(payload) : `until ${payload.until}`)],
  turn_resumed: ["wait", answer],
  signal_refused: ["bad", ({ signal_sender: sender }) => `from ${sender}`],
  turn_completed: ["good", nothing],
  turn_failed: ["bad", ({ error }) => error.class],
};

const toneOf = ({ type }) => EVENTS[type]?.[0] ?? "plain";
const gistOf = ({ type, payload }) => (payload.withheld ? "withheld" : (EVENTS[type]?.[1] ?? asText)(payload));

/** A log as turns, each with its `status` and the `ending` that says so. */
export function turnsOf(log) {
  const turns = new Map();
  for (const event of log.filter(Boolean)) {
    if (!turns.has(event.turn_id)) turns.set(event.turn_id, { id: event.turn_id, number: turns.size + 1, events: [] });
    const turn = turns.get(event.turn_id);
    turn.events.push(event);
    if (event.type === "signal_refused") continue;
    turn.ending = event.payload;
    turn.status = { turn_completed: "completed", turn_suspended: "suspended", turn_failed: event.payload.status }[event.type] ?? "running";
  }
  return [...turns.values()];
}

export const bubble = (kind, text) => html("p", { class: `bubble ${kind}`, dir: "auto" }, text);

export function drawTurn(turn, open, toggled) {
  const { events, status, ending } = turn;
  const text = events.find(({ type }) => type === "turn_received")?.payload.text;
  const said = ending?.reply ?? ending?.error?.message ?? ending?.message;
  return html("article", { class: "turn", "data-status": status },
    text ? bubble("user", text) : null,
    html("details", { class: "timeline", open },
      html("summary", { onclick: toggled, title: `Turn ${turn.id}` },
        html("span", { class: `chip ${STATUS_TONES[status]}` }, status),
        html("span", { class: "strip" }, events.map((event) => html("i", { class: `dot ${toneOf(event)}` }))),
        `${plural(events.length, "event")} · ${duration(events.at(-1).timestamp - events[0].timestamp)}`),
      html("ol", {}, events.map((event) => row(event, events[0].timestamp)))),
    status !== "running" && said ? bubble(`agent ${STATUS_TONES[status]}`, said) : null);
}

const row = (event, startMs) =>
  html("li", { class: toneOf(event) },
    html("details", {},
      html("summary", {},
        html("i", { class: "dot" }),
        html("code", {}, event.type),
        html("span", { class: "cut" }, gistOf(event)),
        html("time", { title: new Date(event.timestamp).toLocaleString() }, `+${duration(event.timestamp - startMs)}`)),
      html("pre", {}, JSON.stringify(event.payload, null, 2))));
