// Elements are built from nodes and strings, never from markup, so no text can become HTML.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

const drawn = new WeakMap();

/** Draw `items` in `parent`, keeping each element whose key is unchanged, with its focus and typed text. */
export function reconcile(parent, items, keyOf, draw) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? draw(item)]));
  for (const [key, element] of before) if (!after.has(key)) element.remove();
  [...after.values()].forEach((element, index) => {
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
  });
  drawn.set(parent, after);
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? null));

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 86_400_000 ? `${Math.floor(ms / 3_600_000)} h` : `${Math.floor(ms / 86_400_000)} d`;
}

export const linkTo = (conversationId) => `#${encodeURIComponent(conversationId)}`;
