// The conversation: sending a message, showing its reply as it comes, and following the runs that it left waiting.

import { ask, chunks, parse } from "./api.js";
import { byId, make, visible } from "./dom.js";
import { drawn, footer, prose } from "./outputs.js";

const KEPT_MESSAGES = 40;
const log = byId("log");

export class Chat {
  /** `changed` is called after each turn, which may have left a write waiting or settled one. */
  constructor(changed) {
    this.changed = changed;
    this.reset();
  }

  reset() {
    this.stop();
    const bytes = crypto.getRandomValues(new Uint8Array(12));
    this.id = Array.from(bytes, (each) => each.toString(16).padStart(2, "0")).join("");
    this.messages = [];
    /** By run, its outputs as they were last shown. */
    this.paused = new Map();
    log.replaceChildren();
  }

  stop() {
    this.turn?.abort();
  }

  /** Whether it was answered. */
  async send(text, abilities) {
    const [turn, messages, message] = [new AbortController(), this.messages, { role: "user", content: text }];
    const [activity, written] = [make("p.activity", {}), prose("")];
    const reply = make("article.reply", { ariaBusy: "true", ariaLabel: "Reply" }, activity, written);
    log.append(make("article.asked", { ariaLabel: "You" }, prose(text)), reply);
    log.scrollTop = log.scrollHeight;
    this.#busy(turn);
    try {
      const body = abilities.keeps_conversations
        ? { messages: [message], conversation: this.id }
        : { messages: [...messages.slice(-KEPT_MESSAGES), message], tools: abilities.proposes_calls ? tools() : null };
      for await (const { choices, honed = {} } of chunks(body, turn.signal)) {
        inView(() => {
          if (honed.tool) activity.append(make("span.chip", {}, `${visible(honed.tool)}: ${honed.status}`));
          else if (honed.restart) written.replaceChildren();
          else if (!honed.outputs) written.append(choices[0].delta.content ?? "");
          else {
            messages.push(message, { role: "assistant", content: written.textContent });
            reply.replaceChildren(...drawn(honed.outputs, written.textContent), footer(honed.outputs, honed));
            this.#follow(honed.outputs);
          }
        });
      }
      return true;
    } catch (error) {
      const stopped = turn.signal.aborted;
      inView(() => reply.append(stopped ? make("p.muted", {}, "Stopped.") : make("p.error", {}, error.message)));
      return stopped;
    } finally {
      reply.ariaBusy = "false";
      this.#busy(null);
      this.changed();
    }
  }

  /** What came of a write that waited. */
  tell(outputs, lead) {
    this.#follow(outputs);
    if (!outputs.answer) return;
    this.messages.push({ role: "assistant", content: outputs.answer });
    const parts = [make("p.lead", {}, lead), drawn(outputs, outputs.answer), footer(outputs, outputs.honed)];
    inView(() => log.append(make("article.reply", { ariaLabel: "Reply" }, ...parts)));
  }

  /** Look up each run whose approvals are no longer as they were shown. */
  async catchUp(waiting) {
    const stands = (shown) => waiting.some((each) => each.id === shown.id && each.state === shown.state);
    for (const [run, shown] of [...this.paused]) {
      if (shown.approvals.every(stands)) continue;
      const now = await ask(`v1/runs/${encodeURIComponent(run)}`).catch((error) => {
        if (error.status !== 404) throw error;
        this.paused.delete(run);
      });
      // Its own turn or decision may be telling of it, or whoever approved it may still be waiting for the run.
      if (!now || this.turn || this.paused.get(run) !== shown || now.reason === "interrupted") continue;
      if (now.answer !== shown.answer) this.tell(now, "On your earlier request");
    }
  }

  #follow(outputs) {
    if (outputs.approvals?.length) this.paused.set(outputs.run_id, outputs);
    else this.paused.delete(outputs.run_id);
  }

  #busy(turn) {
    const onButton = ["send", "stop"].includes(document.activeElement.id);
    this.turn = turn;
    byId("send").hidden = Boolean(turn);
    byId("stop").hidden = !turn;
    if (onButton) byId("message").focus();
  }
}

function tools() {
  try {
    return parse(byId("tools").value || "[]");
  } catch (error) {
    throw new Error(`The tools are not JSON. ${error.message}`);
  }
}

/** The log follows a change, unless the reader has scrolled up. */
function inView(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}
