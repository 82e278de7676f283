// A menu for the type and for each column that can be filtered, and their form in the address.

import { byId, columnInWords, element } from "./elements.js";

const TYPE = "type";
const INTENTS = ["music", "podcast"];
const menus = new Map();

export function hasBothIntents({ types }) {
  return INTENTS.every((intent) => types.includes(intent));
}

// A type that every item has would change nothing.
export function offer({ types, filters }) {
  const intents = hasBothIntents({ types }) ? INTENTS : [];
  const others = types.filter((type) => !INTENTS.includes(type));
  for (const type of [...intents, ...(others.length > 1 ? others : [])]) addOption(TYPE, [type]);
  for (const [column, values] of Object.entries(filters)) {
    values.forEach((value) => addOption(column, [String(value)]));
  }
}

// A filter that is not on offer gets a menu too, so that it is seen and can be taken off.
export function chooseFrom(parameters) {
  const wanted = new Map([[TYPE, parameters.getAll(TYPE).filter(Boolean)]]);
  for (const pair of parameters.getAll("filter")) {
    const [column, ...value] = pair.split(":");
    wanted.set(column, [...(wanted.get(column) ?? []), value.join(":")]);
  }
  for (const [column, values] of wanted) {
    if (values.length) addOption(column, values).selected = true;
  }
}

export function asParameters() {
  return chosen().flatMap(([column, values]) =>
    values.map((value) => (column === TYPE ? [TYPE, value] : ["filter", `${column}:${value}`])),
  );
}

export function asRequest() {
  const { type, ...filter } = Object.fromEntries(chosen());
  return { type, filter };
}

export function inWords() {
  const each = chosen().map(([column, values]) => `${columnInWords(column)}: ${either(values)}`);
  return each.join(", ");
}

function chosen() {
  const all = [...menus].map(([column, menu]) => [column, menu.selectedOptions[0].values]);
  return all.filter(([, values]) => values.length);
}

function addOption(column, values) {
  const [menu, text] = [menus.get(column) ?? addMenu(column), either(values)];
  const existing = [...menu.options].find((option) => option.value === text);
  return existing ?? menu.appendChild(element("option", { value: text, values }, text));
}

function addMenu(column) {
  const all = element("option", { value: "", values: [] }, "all");
  const menu = element("select", { id: `filter-${menus.size}` }, all);
  const label = element("label", { htmlFor: menu.id }, columnInWords(column));
  byId("filters")[column === TYPE ? "prepend" : "append"](element("span", {}, label, menu));
  menus.set(column, menu);
  return menu;
}

function either(values) {
  return values.join(" or ");
}
