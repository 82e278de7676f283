// The list under the box, and which of its hits is selected.

import { byId, element } from "./elements.js";
import { drawn } from "./hit.js";

const [query, list] = ["query", "hits"].map(byId);

export let hits = [];
export let selected = null;

// The selection stays with its item, wherever that is in the new list.
export function show(newHits, onChoice) {
  hits = newHits;
  const rows = hits.map((hit, place) => {
    const row = element("li", { id: `hit-${place}`, onclick: () => onChoice(hit) }, ...drawn(hit));
    row.setAttribute("role", "option");
    return row;
  });
  list.replaceChildren(...rows);
  list.hidden = !hits.length;
  query.setAttribute("aria-expanded", hits.length > 0);
  select(hits.find((hit) => hit.item_id === selected?.item_id));
}

export function select(hit) {
  selected = hit ?? null;
  const row = list.children[hits.indexOf(selected)];
  for (const each of list.children) each.setAttribute("aria-selected", each === row);
  if (!row) return query.removeAttribute("aria-activedescendant");
  query.setAttribute("aria-activedescendant", row.id);
  row.scrollIntoView({ block: "nearest" });
}

export function selectNext() {
  select(hits[hits.indexOf(selected) + 1] ?? hits[0]);
}

export function selectPrevious() {
  select(hits[hits.indexOf(selected) - 1] ?? hits.at(-1));
}

list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
