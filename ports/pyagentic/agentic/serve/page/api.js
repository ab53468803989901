// The REST API. Addresses are relative, so the page also works behind a proxy's path prefix.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  clear: () => sessionStorage.removeItem("token"),
};

// An approver must see the digits that were sent, also of an integer that a double cannot hold.
export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && source ? JSON.rawJSON(source) : value);

async function request(path, body, accept = "application/json") {
  const headers = { Accept: accept };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`v1/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  throw new Refusal(response.status, problem?.error?.message ?? `The server answered ${response.status}.`);
}

const json = async (path, body) => parse(await (await request(path, body)).text());
const conversation = (id) => `conversations/${encodeURIComponent(id)}`;

export const workflow = () => json("workflow");
export const pending = () => json("pending");
export const conversations = (query) => json(`conversations?${new URLSearchParams(query)}`);
export const events = (id, from) => json(`${conversation(id)}/events?from=${from}`);
export const signal = (id, turnId, signal) => json(`${conversation(id)}/signals`, { turn_id: turnId, signal });

/** Send a turn, and yield `[name, data]` for each server-sent event up to its result. */
export async function* send(id, turn) {
  const response = await request(`${conversation(id)}/turns`, turn, "text/event-stream");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (unread + chunk.value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (name === "error") throw new Refusal(503, parse(data).error.message);
      if (name) yield [name, parse(data)];
      if (name === "result") return;
    }
  }
  throw new Error("The connection ended before the turn did.");
}
