// How any program's outputs look in the chat.

import { ask } from "./api.js";
import { button, call, exact, folded, form, make, pairs, say, step, visible } from "./dom.js";

const listed = (value, has) => (Array.isArray(value) ? value.filter((each) => each?.[has] !== undefined) : []);
const percent = (share) => `${Math.round(100 * share)}%`;

export const prose = (text) => make("p.text", { dir: "auto" }, text);

/** `text` is the reply as a plain client sees it. */
export function drawn(outputs, text) {
  const [citations, steps] = [listed(outputs.citations, "doc_id"), listed(outputs.steps, "action")];
  return [
    ...listed(outputs.sent, "length").map((each) => make("p.note", {}, `A person replied: ${each}`)),
    ...main(outputs, text),
    citations.length && make("ol.sources", { ariaLabel: "Sources" }, citations.map(passage)),
    steps.length && folded(`Tools: ${steps.map((each) => visible(each.action.name)).join(", ")}`, steps.map(step)),
  ].filter(Boolean);
}

function main(outputs, text) {
  const [hits, calls] = [listed(outputs.hits, "doc_id"), listed(outputs.calls, "arguments")];
  const found = hits.length && make("ol.sources", { ariaLabel: "Hits" }, hits.map(passage));
  // An answer that asks for a yes quotes the call.
  if (typeof outputs.answer === "string") return [prose(outputs.approvals?.length ? visible(text) : text), found];
  if (found) return [found];
  if (outputs.hits?.length === 0) return [prose("No document matches.")];
  if (calls.length) return calls.map(call);
  if (!text.startsWith("{")) return [prose(text)];
  return [pairs(Object.entries(outputs).map(([name, each]) => [name, typeof each === "string" ? each : exact(each, 2)]))];
}

function passage(each) {
  const name = String(each.title || each.doc_id);
  const link = { href: each.url, target: "_blank", rel: "noopener noreferrer" };
  const title = /^https?:\/\//i.test(each.url) ? make("a", link, name) : make("strong", {}, name);
  const score = typeof each.score === "number" && `score ${each.score.toFixed(2)}`;
  const place = [each.heading !== name && each.heading, each.page && `page ${each.page}`, score].filter(Boolean);
  const quote = make("blockquote", { dir: "auto" }, each.quote ?? each.text);
  return make("li", {}, title, place.length && make("span.muted", {}, ` ${place.join(", ")}`), quote);
}

/** How the answer came about, and the thumbs if it was a turn. */
export function footer(outputs, turn) {
  const { route, intent, confidence } = outputs;
  const facts = [
    route && `route: ${route}`,
    route && intent && intent !== route && `intent: ${intent}`,
    typeof confidence === "number" && `confidence: ${percent(confidence)}`,
    turn?.version,
  ];
  const guards = listed(outputs.guards, "length").map((each) => make("span.chip.warning", {}, `guard: ${each}`));
  const chips = facts.filter(Boolean).map((each) => make("span.chip", {}, each));
  return make("footer", {}, chips, guards, turn && thumbs(turn.id));
}

function thumbs(id) {
  let rating;
  const told = make("span.muted", { role: "status" });
  const comment = make("input", { placeholder: "Optional comment", ariaLabel: "Comment", maxLength: 2000 });
  const more = form(() => rate(rating, comment.value.trim()), comment, make("button", {}, "Send comment"));
  const thumb = (value, label) => {
    const made = button("", () => rate(value), `.thumb.${value}`);
    return Object.assign(made, { value, ariaLabel: label, title: label, ariaPressed: "false" });
  };
  const both = [thumb("up", "Good answer"), thumb("down", "Bad answer")];

  async function rate(given, words) {
    try {
      await ask("v1/feedback", { id, rating: given, ...(words && { comment: words }) });
    } catch (error) {
      return say(told, `Not sent. ${error.message}`);
    }
    rating = given;
    for (const each of both) each.ariaPressed = String(each.value === given);
    more.hidden = words !== undefined;
    say(told, "Thank you.");
    (more.hidden ? both.find((each) => each.value === given) : comment).focus();
  }

  more.hidden = true;
  return [make("span.thumbs", {}, told, both), more];
}
