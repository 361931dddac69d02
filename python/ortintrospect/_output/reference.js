// Search, filters, links and the theme switch of the reference page. Names are only ever set as text.
"use strict";

const form = document.querySelector("form");
const selects = [...form.querySelectorAll("select")];
const sections = [...document.querySelectorAll("section")];
const ops = [...document.querySelectorAll("details")].map((element) => {
  const facets = JSON.parse(element.dataset.facets);
  return { element, facets, text: facets.search.join(" ").toLowerCase() };
});
const CONTAINERS = ["seq", "map", "optional", "sparse_tensor"];

function passes(op, { name, value }) {
  const has = op.facets[name];
  const takesAnyTensor = name === "type" && has.includes("any") && !CONTAINERS.includes(value);
  return !value || has.includes(value) || takesAnyTensor;
}

function filter() {
  const words = form.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = selects.filter((select) => select.value).map(({ name, value }) => ({ name, value }));
  let shown = 0;
  for (const op of ops) {
    const wanted = words.every((word) => op.text.includes(word)) && chosen.every((one) => passes(op, one));
    op.element.hidden = !wanted;
    shown += wanted;
  }
  const filtered = words.length + chosen.length > 0;
  for (const section of sections) {
    section.hidden = filtered && !section.querySelector("details:not([hidden])");
  }
  document.getElementById("nothing").hidden = shown > 0 || !filtered;
  form.shown.value = `${filtered ? `${shown} of ` : ""}${ops.length} ${ops.length === 1 ? "op" : "ops"}`;
}

function followLink() {
  const target = document.getElementById(location.hash.slice(1));
  if (!(target instanceof HTMLDetailsElement)) return;
  if (target.hidden) {
    form.reset();
    filter();
  }
  target.open = true;
  target.scrollIntoView();
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
}

for (const select of selects) {
  const values = [...new Set(ops.flatMap((op) => op.facets[select.name]))].filter(Boolean);
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of values) select.add(new Option(value, value));
}
form.addEventListener("input", filter);
form.addEventListener("change", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.theme.addEventListener("click", switchTheme);
addEventListener("hashchange", followLink);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches?.("input, select")) {
    event.preventDefault();
    form.search.focus();
  }
});
form.hidden = false;
filter();
followLink();
