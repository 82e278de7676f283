// How one hit is drawn, and where it leads.

import { columnInWords, element } from "./elements.js";

const ARTWORK_COLUMN = /image|img|artwork|cover|thumb|picture|photo/i;
const LINK_COLUMNS = [/^(url|link)$/i, /url|uri|link|href/i]; // The likelier first.
const EXCERPT = { before: 30, after: 70 }; // Characters around the first matching word.

export function drawn(hit) {
  const names = element("div", { className: "names" }, name(hit, "title"), name(hit, "creator"));
  names.append(...Object.keys(hit.fields ?? {}).flatMap((column) => excerpt(hit, column)));
  const tags = element("div", { className: "tags" });
  if (hit.type) {
    tags.appendChild(element("span", { className: "badge" }, hit.type)).dataset.type = hit.type;
  }
  if (hit.played) tags.append(element("span", { className: "played" }, "played"));
  return [artwork(hit), names, tags];
}

export function linkOf(hit) {
  const links = webAddresses(hit).filter(({ column }) => !ARTWORK_COLUMN.test(column));
  const named = LINK_COLUMNS.flatMap((name) => links.filter(({ column }) => name.test(column)));
  return named[0]?.address;
}

function artwork(hit) {
  const frame = element("div", { className: "artwork" });
  const src = webAddresses(hit).find(({ column }) => ARTWORK_COLUMN.test(column))?.address;
  if (src) {
    const image = element("img", { alt: "", referrerPolicy: "no-referrer", loading: "lazy", src });
    image.onerror = () => (image.hidden = true);
    frame.append(image);
  }
  return frame;
}

// Any other scheme, such as javascript:, could act in this page's name.
function webAddresses(hit) {
  const all = Object.entries(hit.fields ?? {}).map(([column, value]) => {
    return { column, address: String(value).trim() };
  });
  return all.filter(({ address }) => /^https?:\/\//i.test(address) && URL.canParse(address));
}

function name(hit, field) {
  const characters = [...hit[field]]; // Offsets count code points.
  const text = marked(characters, marksIn(hit, field), 0, characters.length);
  return element("div", { className: field, dir: "auto" }, ...text);
}

function excerpt(hit, column) {
  const marks = marksIn(hit, column);
  if (!marks.length) return [];
  const characters = charactersOf(hit.fields[column]);
  const [from, to] = around(characters, marks[0]);
  const text = marked(characters, marks, from, to);
  const words = element("bdi", {}, from ? "…" : "", ...text, to < characters.length ? "…" : "");
  return [element("div", { className: "excerpt" }, `${columnInWords(column)}: `, words)];
}

// The server's offsets count one character between the values of a list.
function charactersOf(value) {
  const values = [value].flat().map(String);
  return values.flatMap((each) => [", ", ...each]).slice(1);
}

// Whole words, in a script that has spaces.
function around(characters, { start, end }) {
  const from = Math.max(start - EXCERPT.before, 0);
  const to = Math.min(end + EXCERPT.after, characters.length);
  const firstSpace = characters.slice(from, start).indexOf(" ");
  const lastSpace = characters.slice(end, to).lastIndexOf(" ");
  return [
    from > 0 ? from + firstSpace + 1 : from,
    to < characters.length && lastSpace >= 0 ? end + lastSpace : to,
  ];
}

function marksIn(hit, field) {
  return hit.highlights.filter((mark) => mark.field === field);
}

function marked(characters, marks, from, to) {
  const text = (start, end) => characters.slice(start, end).join("");
  const pieces = [];
  let done = from;
  for (const { start, end } of marks.filter((mark) => mark.end <= to)) {
    pieces.push(text(done, start), element("mark", {}, text(start, end)));
    done = end;
  }
  return [...pieces, text(done, to)];
}
