"use strict";
// Whatever comes from the data is appended as a text node, and never parsed as markup.
const { cases, columns, confusions } = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const PAGE = 20;
const KINDS = {
  all: () => true,
  failed: (row) => row.after.cause,
  fixed: (row) => row.before?.cause && !row.after.cause,
  broken: (row) => row.before && !row.before.cause && row.after.cause,
};
let within = null;
let found = [];

function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function fields(values) {
  const lines = Object.entries(values).map(([name, text]) => {
    const value = Object.assign(make("dd", "", text), { dir: "auto" });
    return make("div", "", make("dt", "", name), value);
  });
  return make("dl", "", ...lines);
}

function attempt(title, made) {
  const heading = make("h4", "", title, make("span", made.cause ? "bad" : "good", made.score.toFixed(0)));
  return make("div", "", heading, fields(made.said));
}

function card(row) {
  const tags = [
    row.after.cause && make("span", "tag bad", row.after.cause),
    KINDS.broken(row) && make("span", "tag bad", "broken"),
    KINDS.fixed(row) && make("span", "tag good", "fixed"),
  ];
  const sides = [
    make("div", "", make("h4", "", "Wanted"), fields(row.wanted)),
    row.before && attempt("Baseline", row.before),
    attempt(row.before ? "Compiled" : "Got", row.after),
  ];
  const about = make("div", "about", ...tags, make("span", "dim", row.origin));
  return make("article", "", about, fields(row.inputs), make("div", "sides", ...sides));
}

function words(row) {
  const parts = [row.inputs, row.wanted, row.after.said, row.before?.said ?? {}];
  return (row.words ??= [row.origin, ...parts.flatMap(Object.values)].join("\n").toLowerCase());
}

function showMore() {
  const shown = $("cases").childElementCount;
  $("cases").append(...found.slice(shown, shown + PAGE).map(card));
  $("more").hidden = found.length <= shown + PAGE;
}

function browse() {
  const [kind, cause] = [KINDS[$("show").value], $("cause").value];
  const wanted = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  found = cases.filter((row) => kind(row) && (!cause || row.after.cause === cause) && (!within || within.has(row)));
  found = found.filter((row) => wanted.every((word) => words(row).includes(word)));
  $("within").hidden = !within;
  $("within").textContent = within ? `${within.name} ✕` : "";
  $("count").textContent = found.length === 1 ? "1 row" : `${found.length.toLocaleString("en")} rows`;
  $("cases").replaceChildren();
  showMore();
}

function jump(filter, cause = "") {
  within = filter;
  [$("show").value, $("cause").value, $("search").value] = [filter ? "all" : "failed", cause, ""];
  browse();
  $("browse").scrollIntoView();
}

function bar(slice, overall) {
  const drawing = $("bar").content.firstElementChild.cloneNode(true);
  const place = (selector, values) => {
    for (const [name, at] of Object.entries(values)) drawing.querySelector(selector).setAttribute(name, `${at}%`);
  };
  place(".overall", { x1: overall, x2: overall });
  place(".range line", { x1: slice.low, x2: slice.high });
  place("circle", { cx: slice.score });
  drawing.classList.toggle("weak", slice.high < overall);
  return drawing;
}

function slices() {
  const at = Number($("column").value);
  const listed = [...columns[at].slices.entries()];
  if ($("weakest").checked) listed.sort(([, a], [, b]) => a.score - b.score || b.rows - a.rows);
  const lines = listed.map(([number, slice]) => {
    const name = make("button", "link", slice.name);
    name.onclick = () => jump({ name: `${columns[at].name}: ${slice.name}`, has: (row) => row.slices[at] === number });
    const cells = [
      make("td", "long", name),
      make("td", "number", slice.rows.toLocaleString("en")),
      slice.baseline !== null && make("td", "number dim spare", slice.baseline.toFixed(1)),
      make("td", "number", slice.score.toFixed(1)),
      make("td", "number dim", `${slice.low.toFixed(0)} to ${slice.high.toFixed(0)}`),
      make("td", "bar spare", bar(slice, Number($("slice-rows").dataset.overall))),
    ];
    return make("tr", "", ...cells);
  });
  $("slice-rows").replaceChildren(...lines);
}

for (const button of document.querySelectorAll("[data-pair]")) {
  const [kind, number] = [button.dataset.kind, Number(button.dataset.pair)];
  const pair = confusions[kind].pairs[number];
  button.onclick = () => jump({ name: `${pair.wanted} → ${pair.got}`, has: (row) => row.mixups[kind] === number });
}
for (const button of document.querySelectorAll("[data-cause]")) button.onclick = () => jump(null, button.dataset.cause);
for (const id of ["show", "cause", "search"]) $(id).oninput = browse;
$("more").onclick = showMore;
$("within").onclick = () => {
  within = null;
  browse();
};
browse();
if (columns.length) {
  $("column").oninput = $("weakest").oninput = slices;
  slices();
}
