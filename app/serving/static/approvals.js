// The panel of writes that wait for a person.

import { ask, parse } from "./api.js";
import { button, byId, call, exact, folded, form, make, pairs, say, step, visible } from "./dom.js";

const STATES = {
  interrupted: "This was decided, but its run did not finish.",
  unknown: "This began to run, and nobody saw it end. Find out whether it took effect.",
};
const PAST = { approve: "approved", reject: "rejected", resolve: "resolved" };

export class Approvals {
  #cards = new Map();

  constructor(chat, changed) {
    Object.assign(this, { chat, changed });
  }

  /** A card that is still current is left alone, with whatever is being typed in it. */
  show(waiting, me) {
    const current = new Map(waiting.map((each) => [exact([each.id, each.state, each.arguments]), each]));
    for (const [name, card] of this.#cards) {
      if (current.has(name) || card.ariaBusy === "true") continue;
      card.remove();
      this.#cards.delete(name);
    }
    for (const [name, each] of current) {
      if (!this.#cards.has(name)) this.#cards.set(name, byId("waiting").appendChild(this.#card(each, me)));
    }
    byId("none").hidden = this.#cards.size > 0;
    const title = waiting.length ? `Approvals (${waiting.length})` : "Approvals";
    for (const each of [byId("approvals-title"), byId("show-approvals")]) {
      if (each.textContent !== title) each.textContent = title;
    }
    byId("show-approvals").classList.toggle("warning", waiting.length > 0);
  }

  #card(approval, me) {
    const facts = [
      ["Asked by", named(approval)],
      ["Request", approval.request],
      ["Via", approval.hops.map((hop) => `${hop.by} to ${hop.to}`).join(", ")],
      ["Why", approval.why],
      ["Needs", approval.approver === "caller" ? "the user who asked" : `the role ${approval.approver}`],
      ["Expires", approval.expires && new Date(approval.expires).toLocaleString([], SHORT).replace(/\s/g, " ")],
    ];
    const [controls, problem] = [make("fieldset", {}), make("p.error", { role: "alert", hidden: true })];
    const card = make(
      "article.card",
      { ariaLabel: `Approval of ${visible(approval.name)}` },
      STATES[approval.state] && make("p.note", {}, STATES[approval.state]),
      call(approval),
      pairs(facts.filter(([, value]) => value).map(([name, value]) => [name, visible(value)])),
      approval.evidence.length && folded(`Evidence (${approval.evidence.length})`, approval.evidence.map(step)),
      controls,
      problem,
    );
    const decide = async (decision) => {
      [card.ariaBusy, controls.disabled] = ["true", true];
      try {
        await this.#decide(approval, decision());
        byId("approvals-title").focus();
      } catch (error) {
        controls.disabled = false;
        // Somebody else may have been first, and then the card goes.
        say(error.status ? byId("decided") : problem, error.message);
      }
      card.ariaBusy = "false";
      this.changed();
    };
    if (mayDecide(me, approval)) offer(controls, approval, decide);
    else controls.append(make("p.muted", {}, "Waiting for somebody else to decide."));
    return card;
  }

  async #decide(approval, decision) {
    const { paused, id } = this.chat;
    const shown = paused.get(approval.run_id);
    paused.delete(approval.run_id);
    const body = { ...decision, conversation: shown && id };
    const outputs = await ask(`v1/approvals/${encodeURIComponent(approval.id)}`, body).catch((error) => {
      if (shown) paused.set(approval.run_id, shown);
      throw error;
    });
    const [lead, here] = [`You ${PAST[decision.action]} ${visible(approval.name)}`, shown && id === this.chat.id];
    if (here) this.chat.tell(outputs, lead);
    say(byId("decided"), here ? `${lead}.` : `${lead}. ${visible(outputs.answer)}`);
  }
}

const SHORT = { dateStyle: "medium", timeStyle: "short" };

export const named = ({ user, tenant }) => (user ?? "the server's owner") + (tenant ? ` of ${tenant}` : "");

/** Only which buttons to show. The server has the last word. */
function mayDecide(me, { approver, state, user, tenant }) {
  const holds = (role) => me.roles.includes(role) || (role === "approver" && me.user === null);
  if (state === "unknown" && holds("approver")) return true;
  return approver === "caller" ? me.user === user && me.tenant === tenant : holds(approver);
}

function offer(controls, approval, decide) {
  const deciding = (label, decision, kind) => button(label, () => decide(() => decision), kind);
  const show = (...children) => controls.replaceChildren(make("div.row", {}, ...children));

  function further(field, label, decision) {
    const back = button("Cancel", () => (first(), controls.querySelector("button").focus()));
    const buttons = make("div.row", {}, make("button.primary", {}, label), back);
    controls.replaceChildren(form(() => decide(decision), field, buttons));
    field.focus();
  }

  function edit() {
    const value = exact(approval.arguments, 2);
    const rows = Math.min(value.split("\n").length + 1, 12);
    const field = make("textarea.code", { value, rows, ariaLabel: "Arguments", spellcheck: false });
    further(field, "Approve as edited", () => ({ action: "approve", edit: edited(field.value, approval.arguments) }));
  }

  function reject() {
    const field = make("input", { placeholder: "Why (optional)", ariaLabel: "Reason", maxLength: 2000 });
    further(field, "Reject", () => ({ action: "reject", reason: field.value }));
  }

  function first() {
    if (approval.state === "pending") {
      show(deciding("Approve", { action: "approve" }, ".primary"), button("Edit", edit), button("Reject", reject));
    } else if (approval.state === "unknown") {
      const resolving = (label, happened) => deciding(label, { action: "resolve", happened });
      show(resolving("It took effect", true), resolving("It did not", false));
    } else {
      show(deciding("Finish the run", { action: "approve" }, ".primary"), button("Reject", reject));
    }
  }

  first();
}

/** The server keeps an argument that an edit leaves out, so that deleting its line would mislead. */
function edited(text, before) {
  let after;
  try {
    after = parse(text);
  } catch (error) {
    throw new Error(`The arguments are not JSON. ${error.message}`);
  }
  const missing = Object.keys(before).find((name) => !Object.hasOwn(after ?? {}, name));
  if (missing !== undefined) throw new Error(`${exact(missing)} can be changed, but not removed.`);
  return after;
}
