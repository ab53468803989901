// The console's state and what changes it. Everything shown is drawn from the log that the server returns.

import * as api from "./api.js";
import { drawConversations, loadMore, loadRecent } from "./conversations.js";
import { diagram } from "./diagram.js";
import { byId, html, linkTo, plural, reconcile } from "./dom.js";
import { drawInbox } from "./inbox.js";
import { bubble, drawTurn, turnsOf } from "./timeline.js";

const POLL_MS = 2500;

let workflow;
// `events` is indexed by sequence number. `draft` is the turn being sent, `unsent` the last that got no result.
let view;

const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");

function openConversation() {
  const id = idInAddress() || `chat-${newId()}`;
  view = { id, stored: Boolean(idInAddress()), events: [], expanded: new Map(), traced: null, draft: null, unsent: null };
  say(null);
  draw();
  byId("text").focus();
}

function idInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

function say(problem) {
  byId("notice").textContent = problem;
  byId("notice").hidden = !problem;
}

function draw() {
  const thread = byId("thread");
  const following = thread.scrollHeight - thread.scrollTop - thread.clientHeight < 80;
  const turns = turnsOf(view.events);
  byId("conversation").textContent = view.id;
  byId("size").textContent = turns.length ? `${plural(turns.length, "turn")} · ${plural(view.events.length, "event")}` : "";
  byId("welcome").hidden = turns.length > 0 || Boolean(view.draft);
  byId("send").disabled = Boolean(view.draft);
  drawTurns(turns);
  drawDraft(turns);
  drawDiagram(turns.find((turn) => turn.id === view.traced) ?? turns.at(-1));
  drawConversations(view.id);
  if (following) thread.scrollTop = thread.scrollHeight;
}

function drawTurns(turns) {
  const isOpen = (turn) => view.expanded.get(turn.id) ?? turn === turns.at(-1);
  const toggle = (turn) => {
    view.expanded.set(turn.id, !isOpen(turn));
    view.traced = turn.id;
    drawDiagram(turn);
  };
  reconcile(
    byId("turns"),
    turns,
    (turn) => JSON.stringify([view.id, turn.id, turn.events.length, turn === turns.at(-1)]),
    (turn) => drawTurn(turn, isOpen(turn), () => toggle(turn)),
  );
}

function drawDraft(turns) {
  const { draft } = view;
  const logged = turns.find((turn) => turn.id === draft?.turn_id);
  const running = draft && (logged?.status ?? "running") === "running";
  byId("draft").replaceChildren(
    running ? html("div", { class: "turn" }, !logged && bubble("user", draft.text), bubble("agent", draft.reply)) : "");
}

function drawDiagram(turn) {
  byId("traced").textContent = turn ? `route of turn ${turn.number}` : "";
  reconcile(byId("diagram"), [turn?.events ?? []], (events) => `${view.id} ${turn?.id} ${events.length}`, (events) => diagram(workflow, events));
}

async function loadEvents(shown) {
  if (!shown.stored) return;
  const gap = shown.events.findIndex((event) => !event);
  try {
    for (const event of await api.events(shown.id, gap < 0 ? shown.events.length : gap)) shown.events[event.sequence] = event;
  } catch (error) {
    if (error.status === 404) shown.events = [];
    else if (error.status === 403 && shown === view) say(error.message);
    else throw error;
  }
}

async function refresh() {
  try {
    const [pending] = await Promise.all([api.pending(), loadRecent(), loadEvents(view)]);
    drawInbox(pending, answered);
    document.title = `${pending.length ? `(${pending.length}) ` : ""}${workflow.name} · Agentic Flink`;
    byId("offline").hidden = true;
    draw();
  } catch (error) {
    if (error.status === 401) signIn();
    byId("offline").hidden = false;
  }
}

function answered(conversationId) {
  if (conversationId === view.id) refresh();
  else location.hash = linkTo(conversationId);
}

async function send(text) {
  const shown = view;
  // The same text after a lost answer keeps its turn id, so the server runs it at most once.
  const turn = shown.unsent?.text === text ? shown.unsent : { turn_id: newId(), text };
  Object.assign(shown, { draft: { ...turn, reply: "" }, unsent: null, traced: null, stored: true });
  history.replaceState(null, "", linkTo(shown.id));
  byId("text").value = "";
  say(null);
  draw();
  byId("thread").scrollTop = byId("thread").scrollHeight;
  try {
    for await (const [name, data] of api.send(shown.id, turn)) {
      if (name === "event") shown.events[data.sequence] = { turn_id: turn.turn_id, ...data };
      if (name === "text") shown.draft.reply += data.text;
      draw();
    }
  } catch (error) {
    shown.unsent = turn;
    if (shown === view) byId("text").value ||= text;
    say(error.status < 500 ? error.message : `${error.message} (Sending it again is safe: a turn runs once.)`);
  }
  shown.draft = null;
  draw();
  await refresh();
}

function signIn() {
  byId("sign-in-error").hidden = !api.token.get();
  api.token.clear();
  byId("sign-in").showModal();
}

function drawWorkflow() {
  byId("agent").textContent = workflow.name;
  byId("runtime").textContent = `runtime: ${workflow.runtime}`;
  byId("caller").textContent = workflow.caller && `${workflow.caller.subject} · sign out`;
  byId("caller").hidden = !workflow.caller;
  const suggest = (word) => () => {
    byId("text").value = `${word} `;
    byId("text").focus();
  };
  const words = workflow.paths.flatMap((path) => path.keywords.slice(0, 2)).slice(0, 8);
  byId("welcome").replaceChildren(
    html("h3", {}, `Talk to ${workflow.name}`),
    html("p", { class: "muted" }, "Each turn shows the events that it added to the log."),
    html("div", {}, words.map((word) => html("button", { onclick: suggest(word) }, word))));
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

function listen() {
  addEventListener("hashchange", () => {
    openConversation();
    refresh();
  });
  onSubmit(byId("composer"), () => byId("text").value.trim() && !view.draft && send(byId("text").value.trim()));
  onSubmit(byId("find"), () => (location.hash = linkTo(byId("filter").value)));
  byId("text").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("composer").requestSubmit();
  });
  byId("filter").addEventListener("input", draw);
  byId("more").addEventListener("click", () => loadMore().then(draw, (error) => say(error.message)));
  byId("new").addEventListener("click", () => {
    history.pushState(null, "", location.pathname);
    openConversation();
  });
  byId("caller").addEventListener("click", () => {
    api.token.clear();
    location.reload();
  });
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

async function start() {
  try {
    workflow = await api.workflow();
  } catch (error) {
    return error.status === 401 ? signIn() : say(error.message);
  }
  drawWorkflow();
  listen();
  openConversation();
  poll();
  loadMore().then(draw, (error) => say(error.message));
}

onSubmit(byId("sign-in").querySelector("form"), () => {
  api.token.set(byId("token").value.trim());
  location.reload();
});
start();
