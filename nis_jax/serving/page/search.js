// What typing, choosing and the buttons do.

import { byId } from "./elements.js";
import * as filters from "./filters.js";
import { linkOf } from "./hit.js";
import * as list from "./list.js";
import { call } from "./server.js";
import * as visitor from "./visitor.js";

const PAGE = 10;
const MOST_HITS = 1000;
const [query, status, more, intent] = ["query", "status", "more", "intent"].map(byId);

let latest = new AbortController(); // Of the visitor's latest act, which alone may change the page.
let awaited = null; // The search on its way, which will say whether its list is the one shown.
let asked = null; // The request behind the list, which its later pages repeat.

function supersede() {
  latest.abort();
  latest = new AbortController();
  awaited = null;
  return latest.signal;
}

function search() {
  list.select(null);
  if (!query.value.trim() && !visitor.isKnown()) return close();
  const who = visitor.whoIsTyping();
  more.hidden = true;
  const signal = supersede();
  awaited = load({ q: query.value, limit: PAGE, offset: 0, ...filters.asRequest(), ...who }, signal);
}

async function showMore() {
  const count = list.hits.length;
  query.focus({ preventScroll: true });
  const loaded = await load({ ...asked, offset: asked.offset + PAGE }, supersede());
  if (loaded) list.select(list.hits[count] ?? list.hits.at(-1));
}

async function load(request, signal) {
  const found = await call("search", request, { signal }).catch((error) => error);
  if (signal.aborted) return false;
  awaited = null;
  if (!(found instanceof Error)) {
    show(request, found);
    return true;
  }
  if (request.offset) {
    status.textContent = found.message;
  } else {
    close();
    status.textContent = `${found.message} Press Enter to try again.`;
  }
  return false;
}

function show(request, { hits, session_id, request_id, podcast_probability }) {
  const { q, offset } = (asked = request);
  const added = hits.map((hit, place) => {
    const click = { q, session_id, request_id, item_id: hit.item_id, rank: offset + place + 1 };
    return { ...hit, click };
  });
  list.show(offset ? [...list.hits, ...added] : added, choose);
  const [count, typed] = [list.hits.length, q.trim()];
  more.hidden = hits.length < PAGE || offset + PAGE >= MOST_HITS;
  byId("recent").hidden = Boolean(typed) || !count;
  showIntent(typed && count ? podcast_probability : null);
  if (count) status.textContent = `${count} result${count > 1 ? "s" : ""}`;
  else status.textContent = typed && nothingFound(typed);
}

function nothingFound(typed) {
  const filter = filters.inWords();
  return `Nothing found for “${typed}”${filter && ` with the filter ${filter}`}.`;
}

function showIntent(podcastProbability) {
  const percent = Math.round(100 * podcastProbability);
  intent.classList.toggle("known", podcastProbability !== null);
  byId("music").textContent = `music ${100 - percent}%`;
  byId("podcast").textContent = `podcast ${percent}%`;
  byId("share").style.width = `${100 - percent}%`;
}

function close() {
  supersede();
  list.show([]);
  showIntent(null);
  more.hidden = byId("recent").hidden = true;
  status.textContent = "";
}

async function enter() {
  const meant = list.selected;
  if (awaited && !(await awaited)) return;
  // If the hit that was selected is not in the new list, no other is chosen in its place.
  const hit = meant ? list.selected : list.hits[0];
  if (hit) choose(hit);
}

async function choose(hit) {
  close();
  query.select();
  visitor.remember(hit.item_id);
  const { signal } = latest;
  const refused = await call("click", hit.click, { keepalive: true }).catch((error) => error);
  const outcome = refused ? "Could not record your choice of" : "You chose";
  const chosen = `${hit.title}${hit.creator && ` by ${hit.creator}`}`;
  if (!signal.aborted) status.textContent = `${outcome} ${chosen}.`;
  const link = linkOf(hit);
  if (link) location.assign(link);
}

function empty() {
  query.value = "";
  search();
  writeAddress();
}

function forget() {
  visitor.forget();
  query.value = "";
  close();
  writeAddress();
  status.textContent = "This browser has forgotten your choices and your ID.";
}

function writeAddress() {
  const typed = query.value ? [["q", query.value]] : [];
  const address = new URL(location);
  address.search = new URLSearchParams([...typed, ...filters.asParameters()]);
  history.replaceState(null, "", address);
}

function offer(settings) {
  filters.offer(settings);
  intent.hidden = !filters.hasBothIntents(settings);
}

const WHILE_OPEN = {
  ArrowDown: list.selectNext,
  ArrowUp: list.selectPrevious,
  Enter: enter,
  Escape: close,
};
const WHILE_CLOSED = { ArrowDown: search, ArrowUp: search, Enter: search, Escape: empty };

query.addEventListener("keydown", (event) => {
  // While an input method is composing, these keys are its own. Safari says so only by the code.
  if (event.isComposing || event.keyCode === 229) return;
  const act = (list.hits.length || awaited ? WHILE_OPEN : WHILE_CLOSED)[event.key];
  if (!act) return;
  event.preventDefault();
  if (!event.repeat || event.key !== "Enter") act(); // Held down, it would choose over and over.
});
for (const listener of [search, writeAddress]) {
  query.addEventListener("input", listener); // Also while composing: half-typed Hangul finds things.
  byId("filters").addEventListener("change", listener);
}
more.addEventListener("click", showMore);
byId("forget").addEventListener("click", forget);
addEventListener("pageshow", (event) => event.persisted && search()); // Back from a hit's link.

const parameters = new URLSearchParams(location.search);
query.value ||= parameters.get("q") ?? "";
filters.chooseFrom(parameters);
byId("memory").hidden = !visitor.canRemember;
search();
call("settings").then(offer, (error) => (status.textContent ||= error.message));
