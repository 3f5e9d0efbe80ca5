// Signing in, the page's controls, and keeping up with the server.

import { ask, key } from "./api.js";
import { Approvals, named } from "./approvals.js";
import { Chat } from "./chat.js";
import { byId, say, visible } from "./dom.js";

const REFRESH_SECONDS = 5;
const EXAMPLE_TOOL = {
  name: "get_weather",
  description: "Get the weather in a city.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
};

const chat = new Chat(refresh);
const approvals = new Approvals(chat, refresh);
const message = byId("message");
let served = null;
let refreshing = Promise.resolve();

/** One at a time, so that an old list cannot replace a newer one. */
function refresh() {
  refreshing = refreshing.then(load).then(() => say(byId("trouble"), ""), failed);
}

async function load() {
  const status = await ask("v1/status");
  if (status.version !== served?.version) {
    served = { ...status, abilities: (await ask("v1/models")).data[0].honed };
    introduce(served);
  }
  if (byId("app").hidden) enter(true);
  if (!served.abilities.acts) return;
  const waiting = (await ask("v1/approvals")).approvals;
  approvals.show(waiting, status.caller);
  await chat.catchUp(waiting);
}

function failed(error) {
  if (error.status !== 401) return say(byId("trouble"), error.message);
  say(byId("trouble"), key.get() ? error.message : "");
  key.forget();
  // The next key may be somebody else's.
  if (served) location.reload();
  enter(false);
}

function enter(known) {
  byId("app").hidden = byId("actions").hidden = !known;
  byId("sign-in").hidden = known;
  byId("forget").hidden = !key.get();
  (known ? message : byId("key")).focus();
}

function introduce({ name, version, caller, abilities }) {
  document.title = byId("name").textContent = name;
  say(byId("version"), version);
  byId("who").textContent = visible(`You are ${named(caller)}${caller.roles.length ? ` (${caller.roles.join(", ")})` : ""}`);
  byId("about").textContent = abilities.about.split(/(?<=\.)\s/)[0];
  byId("approvals").hidden = byId("show-approvals").hidden = !abilities.acts;
  byId("tools-box").hidden = !abilities.proposes_calls;
  byId("tools").value ||= JSON.stringify([EXAMPLE_TOOL], null, 2);
  const several = abilities.inputs.length > 1 && !abilities.proposes_calls;
  message.placeholder = several ? `A JSON object with ${abilities.inputs.join(", ")}` : "Write a message";
}

function showApprovals(shown) {
  byId("show-approvals").ariaPressed = String(shown);
  byId("app").classList.toggle("deciding", shown);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const given = byId("key").value.trim();
  byId("key").value = "";
  if (!/^[ -~]+$/.test(given)) return say(byId("trouble"), "That has a character that no key can have. Copy it again.");
  key.set(given);
  refresh();
};

byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  const text = message.value.trim();
  if (!text || chat.turn) return;
  message.value = "";
  if (!(await chat.send(text, served.abilities))) message.value ||= text;
};

message.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};

byId("stop").onclick = () => chat.stop();
byId("new").onclick = () => (chat.reset(), showApprovals(false), message.focus());
byId("back").onclick = () => (showApprovals(false), message.focus());
byId("forget").onclick = () => (key.forget(), location.reload());
byId("show-approvals").onclick = () => showApprovals(byId("show-approvals").ariaPressed !== "true");
document.addEventListener("keydown", (event) => event.key === "Escape" && chat.stop());

const watched = () => !document.hidden && byId("sign-in").hidden;
document.addEventListener("visibilitychange", () => watched() && refresh());
// Each look counts against the key's rate, so there is none where nothing can be waiting.
setInterval(() => watched() && (served?.abilities.acts ?? true) && refresh(), REFRESH_SECONDS * 1000);
refresh();
