// Building elements. Whatever comes from the server becomes a text node, and is never parsed as markup.

export const byId = (id) => document.getElementById(id);

/** `make("p.muted", {title}, ...children)`. Children that are false, null or empty are left out. */
export function make(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

export const button = (label, onclick, kind = "") => make(`button${kind}`, { type: "button", onclick }, label);

export const folded = (summary, ...children) => make("details", {}, make("summary", {}, summary), ...children);

export function form(submit, ...children) {
  return make("form", { onsubmit: (event) => (event.preventDefault(), submit()) }, ...children);
}

export function say(element, text) {
  element.textContent = text;
  element.hidden = !text;
}

const UNSEEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** With the characters that would hide or reorder text spelt out, as JSON would spell them. */
export function visible(text) {
  const spelt = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(UNSEEN, (found) => found.split("").map(spelt).join(""));
}

export const exact = (value, indent) => visible(JSON.stringify(value, null, indent));

export function pairs(entries, kind = "") {
  const rows = entries.flatMap(([name, value]) => [make("dt", {}, visible(name)), make("dd", {}, value)]);
  return make(`dl${kind}`, {}, rows);
}

/** One argument a line, so that right-to-left letters in one cannot move another. */
export function call({ name, arguments: given }) {
  const rows = Object.entries(given).map(([key, value]) => [key, exact(value, 2)]);
  return make("div.call", { dir: "ltr" }, make("strong", {}, visible(name)), pairs(rows));
}

export function step({ action, observation }) {
  const result = observation ? `${observation.status}: ${visible(observation.text)}` : "waiting";
  return make("div.step", {}, call(action), make("p.muted", {}, result));
}
