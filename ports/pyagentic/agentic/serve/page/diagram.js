// The workflow as a picture, with the route of one turn lit up.

import { svg } from "./dom.js";

const WIDTH = 372;
const NODE = { height: 40, pitch: 50 };
const STEP = { width: 108, pitch: 132 };
const PATH = { x: 30, width: 142 };
const TOOL = { x: 218, width: 142 };
const FRAME_TOP = 70;
const FIRST_ROW = FRAME_TOP + 26;

export function diagram(workflow, events) {
  const route = routeOf(events);
  const rows = Math.max(workflow.paths.length, workflow.tools.length);
  const frameBottom = FIRST_ROW + rows * NODE.pitch + 2;
  const bottom = frameBottom + 20;
  const entry = steps(entrySteps(workflow, route), 0);
  const exit = steps(exitSteps(workflow, route), bottom);
  const paths = column(workflow.paths.map((path) => pathNode(path, route)), PATH);
  const tools = column(workflow.tools.map((tool) => toolNode(tool, route)), TOOL);
  const edges = [
    ...chain(entry),
    ...chain(exit),
    ...paths.map((path) => branch(entry.at(-1), path)),
    ...paths.flatMap((path) => tools.filter((tool) => path.tools.includes(tool.title)).map((tool) => grant(path, tool))),
    { d: `M${STEP.width / 2} ${frameBottom}V${bottom}`, taken: exit[0].tone },
  ].sort((a, b) => Boolean(a.taken) - Boolean(b.taken));

  return svg("svg", { class: "workflow", viewBox: `-1 -1 ${WIDTH + 2} ${bottom + NODE.height + 2}`, role: "img", "aria-label": "Workflow diagram" },
    svg("rect", { class: "frame", y: FRAME_TOP, width: WIDTH, height: frameBottom - FRAME_TOP, rx: 10 }),
    svg("text", { class: "caption", x: PATH.x, y: FIRST_ROW - 8 }, "Paths"),
    svg("text", { class: "caption", x: TOOL.x, y: FIRST_ROW - 8 }, tools.length ? "Tools" : ""),
    edges.map(({ d, taken }) => svg("path", { class: taken ? "edge taken" : "edge", d })),
    [...entry, ...paths, ...tools, ...exit].map(node));
}

const TOOL_TONES = {
  tool_intent: "accent", tool_called: "accent", delegated: "accent", compensation_step: "accent",
  turn_suspended: "wait", tool_failed: "bad", tool_refused: "bad", compensation_failed: "bad",
};

function routeOf(events) {
  const calls = events.filter(({ type, payload }) => payload.tool && TOOL_TONES[type]);
  return {
    has: (type) => events.some((event) => event.type === type),
    paths: events.filter(({ type }) => type === "routed").map(({ payload }) => payload.path),
    tools: new Map(calls.map(({ type, payload }) => [payload.tool, TOOL_TONES[type]])),
  };
}

function entrySteps({ guardrails, router }, { has }) {
  const blocked = has("guardrail_rejected") && !has("reply_drafted");
  return [
    { title: "Message", note: "logged first", tone: has("turn_received") && "accent" },
    guard(guardrails, "input", blocked ? "bad" : has("routed") && "accent"),
    { title: "Router", note: router, tone: has("routed") && "accent" },
  ].filter(Boolean);
}

function exitSteps({ guardrails, paths, saga }, { has }) {
  const done = has("turn_completed");
  const blocked = has("guardrail_rejected") && has("reply_drafted");
  const tone = (failure) => (done || blocked ? "accent" : has(failure) && "bad");
  return [
    saga.length
      ? { title: "Saga", note: saga.join(" → "), tone: tone("compensation_started") }
      : { title: "Verifier", note: [...new Set(paths.map((path) => path.verifier))].join(", "), tone: tone("verification_failed") },
    guard(guardrails, "output", blocked ? "bad" : done && "accent"),
    { title: "Reply", note: "remembered", tone: done && "good" },
  ].filter(Boolean);
}

function guard(guardrails, stage, tone) {
  const names = guardrails.filter((rail) => [stage, "both"].includes(rail.stage)).map((rail) => rail.name);
  return names.length > 0 && { title: "Guardrails", note: names.join(", "), tone };
}

function pathNode(path, route) {
  const picked = path.keywords.length ? path.keywords.join(", ") : path.default && "default";
  const note = [path.brain, picked, ...path.handoffs.map((name) => `→ ${name}`)].filter(Boolean).join(" · ");
  return { title: path.name, note, tools: path.tools, tone: route.paths.includes(path.name) && "accent" };
}

function toolNode(tool, route) {
  const note = [tool.kind, tool.needs_approval ? "approval" : tool.effect].filter(Boolean).join(" · ");
  return { title: tool.id, note, tone: route.tools.get(tool.id) };
}

const steps = (nodes, y) => nodes.map((step, index) => ({ ...step, x: index * STEP.pitch, y, width: STEP.width }));
const column = (nodes, place) => nodes.map((row, index) => ({ ...row, ...place, y: FIRST_ROW + index * NODE.pitch }));
const middle = ({ y }) => y + NODE.height / 2;

const chain = (nodes) =>
  nodes.slice(1).map((to, index) => ({ d: `M${nodes[index].x + STEP.width} ${middle(to)}H${to.x}`, taken: to.tone }));

const branch = (router, path) => ({
  d: `M${router.x + STEP.width / 2} ${NODE.height}v7q0 8 -8 8H22q-8 0 -8 8V${middle(path) - 8}q0 8 8 8H${path.x}`,
  taken: path.tone,
});

function grant(path, tool) {
  const [from, bend] = [path.x + path.width, (path.x + path.width + tool.x) / 2];
  return {
    d: `M${from} ${middle(path)}C${bend} ${middle(path)} ${bend} ${middle(tool)} ${tool.x} ${middle(tool)}`,
    taken: path.tone && tool.tone,
  };
}

function node({ title, note, tone, x, y, width }) {
  const fit = (text, letterWidth) => {
    const room = Math.floor((width - 16) / letterWidth);
    return text.length > room ? `${text.slice(0, room - 1)}…` : text;
  };
  return svg("g", { class: tone ? `node taken ${tone}` : "node", transform: `translate(${x} ${y})` },
    svg("title", {}, `${title}: ${note}`),
    svg("rect", { width, height: NODE.height, rx: 8 }),
    svg("text", { x: 10, y: 17 }, fit(title, 6.6)),
    svg("text", { class: "note", x: 10, y: 31 }, fit(note, 5.6)));
}
