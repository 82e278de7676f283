const [query, type, list, status, intent, music, podcast, share] =
  "query type hits status intent music podcast share".split(" ").map((id) => document.getElementById(id));

const UNIDENTIFIED = "(unidentified)"; // The server's name for all who cannot be told apart.
const session = randomId();
let asked = 0; // Requests are numbered, so that a slow answer never replaces a newer one.
let answered = 0;
let shown = null;
let active = -1;

// The letter at the end keeps it from looking like a counter. randomUUID would need HTTPS.
function randomId() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(36)).join("") + "s";
}

// One person across reloads and tabs, since a query is learned once five people have typed it.
function visitor() {
  try {
    if (!localStorage.getItem("nis-visitor")) localStorage.setItem("nis-visitor", randomId());
    return localStorage.getItem("nis-visitor") ?? UNIDENTIFIED;
  } catch {
    return UNIDENTIFIED; // Storage is blocked, and a new ID would make each reload a new person.
  }
}

async function search() {
  const who = { session_id: session, user_id: visitor() };
  const parameters = new URLSearchParams({ q: query.value, type: type.value, ...who });
  const [number, q] = [++asked, parameters.get("q")];
  let found = null;
  try {
    const response = await fetch(`search?${parameters}`);
    if (response.ok) found = { q, ...(await response.json()) };
  } catch {
    // Reported below, unless a newer answer has come.
  }
  if (number < answered) return;
  answered = number;
  show(found);
}

function show(found) {
  shown = found;
  const [hits, chance] = [found?.hits ?? [], found?.podcast_probability ?? null];
  list.replaceChildren(...hits.map(option));
  expand(hits.length > 0);
  intent.classList.toggle("known", hits.length > 0 && chance !== null);
  const percent = Math.round(100 * chance);
  music.textContent = `Music ${100 - percent}%`;
  podcast.textContent = `Podcast ${percent}%`;
  share.style.width = `${100 - percent}%`;
  if (!found) status.textContent = "The search failed. Type again to retry.";
  else if (!hits.length) status.textContent = found.q.trim() && `Nothing found for “${found.q}”.`;
  else status.textContent = `${hits.length} result${hits.length > 1 ? "s" : ""}`;
}

function option(hit, place) {
  const row = element("li", "", element("div", "names", name(hit, "title"), name(hit, "creator")));
  if (hit.type) row.appendChild(element("span", "badge", hit.type)).dataset.type = hit.type;
  Object.assign(row, { id: `hit-${place}`, onclick: () => choose(place) });
  row.setAttribute("role", "option");
  return row;
}

function name(hit, field) {
  const [characters, made] = [[...hit[field]], element("div", field)]; // Offsets count code points.
  let done = 0;
  for (const { start, end } of hit.highlights.filter((each) => each.field === field)) {
    made.append(characters.slice(done, start).join(""));
    made.append(element("mark", "", characters.slice(start, end).join("")));
    done = end;
  }
  made.append(characters.slice(done).join(""));
  made.dir = "auto";
  return made;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function expand(open) {
  list.hidden = !open;
  query.setAttribute("aria-expanded", open);
  activate(-1);
}

function activate(place) {
  active = place;
  [...list.children].forEach((row, each) => row.setAttribute("aria-selected", each === place));
  if (place < 0) return query.removeAttribute("aria-activedescendant");
  query.setAttribute("aria-activedescendant", list.children[place].id);
  list.children[place].scrollIntoView({ block: "nearest" });
}

async function choose(place) {
  const { q, session_id, request_id, hits } = shown;
  const { item_id, title, creator } = hits[place];
  const number = (answered = ++asked); // Answers still on their way must not open the list again.
  expand(false);
  status.textContent = "";
  query.select();
  const accepted = await report({ q, session_id, request_id, item_id, rank: place + 1 });
  if (number < answered) return;
  const chosen = `${title}${creator && ` by ${creator}`}`;
  status.textContent = accepted ? `You chose ${chosen}.` : `Could not record your choice of ${chosen}.`;
}

async function report(click) {
  const [headers, body] = [{ "Content-Type": "application/json" }, JSON.stringify(click)];
  try {
    return (await fetch("click", { method: "POST", headers, body, keepalive: true })).ok;
  } catch {
    return false;
  }
}

query.addEventListener("keydown", (event) => {
  // While an input method is composing, these keys are its own. Safari says so only by the code.
  if (event.isComposing || event.keyCode === 229) return;
  const count = list.children.length;
  if (event.key.match(/^Arrow(Down|Up)$/) && count) {
    if (list.hidden) expand(true);
    activate(event.key === "ArrowDown" ? (active + 1) % count : (active > 0 ? active : count) - 1);
  } else if (event.key === "Enter" && active >= 0) {
    choose(active);
  } else if (event.key === "Escape" && !list.hidden) {
    expand(false);
  } else if (event.key === "Escape") {
    query.value = "";
    search();
  } else {
    return;
  }
  event.preventDefault();
});
query.addEventListener("input", search); // Also during composition: half-typed Hangul finds things.
type.addEventListener("change", search);
list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
if (query.value) search();
