// A reader for openapi.json: each operation with a command to try it, then each schema.

import { byId, html } from "./dom.js";

const api = await (await fetch("openapi.json")).json();

const nameOf = (reference) => reference.split("/").at(-1);
const resolve = (item) => (item.$ref ? item.$ref.split("/").slice(1).reduce((parent, key) => parent[key], api) : item);
const prose = (text = "") => text.split("`").map((piece, index) => (index % 2 ? html("code", {}, piece) : piece));

function typeOf(schema = {}) {
  if (schema.$ref) return [html("a", { href: `#${nameOf(schema.$ref)}` }, nameOf(schema.$ref))];
  if (schema.anyOf) return schema.anyOf.flatMap((member, index) => [index ? " | " : "", ...typeOf(member)]);
  if (schema.items) return ["list of ", ...typeOf(schema.items)];
  return [[schema.enum ?? schema.type ?? []].flat().join(" | ")];
}

const row = (term, schema, description) => [
  html("dt", {}, term),
  html("dd", {}, html("span", { class: "muted" }, typeOf(schema)), " ", prose(description)),
];

const table = (title, rows) => (rows.length ? [html("h3", {}, title), html("dl", {}, rows.flat())] : []);

function command(method, path, body) {
  const token = api.security ? ' -H "Authorization: Bearer $TOKEN"' : "";
  const data = body?.example ? ` \\\n  -H 'Content-Type: application/json' \\\n  -d '${JSON.stringify(body.example)}'` : "";
  return `curl${method === "get" ? "" : " -X POST"} ${new URL(`.${path.replace(/\{.*\}/, "c1")}`, location)}${token}${data}`;
}

function operation(path, method, { summary, description, parameters = [], requestBody, responses }) {
  const body = requestBody?.content["application/json"];
  const answers = Object.entries(responses).map(([status, response]) => [status, resolve(response)]);
  return html("section", {},
    html("header", {},
      html("span", { class: `chip ${method === "get" ? "good" : "accent"}` }, method.toUpperCase()),
      html("code", {}, path),
      html("span", { class: "muted" }, summary)),
    description && html("p", {}, prose(description)),
    (method === "get" || body?.example) ? html("pre", {}, command(method, path, body)) : null,
    table("Request", [
      ...parameters.map(resolve).map(({ name, schema, description }) => row(name, schema, description)),
      ...(body ? [row("body", body.schema)] : []),
    ]),
    table("Responses", answers.map(([status, { content, description }]) => row(status, content?.["application/json"]?.schema, description))));
}

const schema = (name, { description, properties = {}, required = [] }) =>
  html("section", { id: name },
    html("header", {}, html("code", {}, name), html("span", { class: "muted" }, prose(description))),
    html("dl", {}, Object.entries(properties).flatMap(([key, field]) => row(required.includes(key) ? key : `${key}?`, field, field.description))));

byId("reference").append(
  html("p", {}, prose(api.info.description)),
  ...Object.entries(api.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, details]) => operation(path, method, details))),
  html("h2", {}, "Schemas"),
  ...Object.entries(api.components.schemas).map(([name, details]) => schema(name, details)));
