// What this browser keeps about its visitor: a random ID and their latest choices.

import { person } from "./token.js";

const MOST_CHOICES = 100;
const UNIDENTIFIED = "(unidentified)"; // The server's name for all who cannot be told apart.
const ID_KEY = "nis-visitor";
const CHOICES_KEY = person === null ? "nis-choices" : `nis-choices:${person}`;

let session = randomId();

export const canRemember = stored((storage) => storage.length >= 0, false);

// What a search says about who is typing.
export function whoIsTyping() {
  const who = { session_id: session };
  if (person === null) who.user_id = visitorId();
  const history = choices();
  // The choices have this clock's times, which may be in the server's future.
  return history.length ? { ...who, history, time: new Date().toISOString() } : who;
}

export function isKnown() {
  return person !== null || choices().length > 0;
}

export function remember(item_id) {
  const all = [...choices(), { item_id, timestamp: new Date().toISOString() }];
  stored((storage) => storage.setItem(CHOICES_KEY, JSON.stringify(all.slice(-MOST_CHOICES))));
}

export function forget() {
  stored((storage) => [ID_KEY, CHOICES_KEY].forEach((key) => storage.removeItem(key)));
  session = randomId(); // The old one would tie the next ID to the forgotten one.
}

function choices() {
  return stored((storage) => [...JSON.parse(storage.getItem(CHOICES_KEY) ?? "[]")], []);
}

// One person across reloads and tabs, since a query is learned once five people have typed it.
// Where storage is blocked, a new ID would make each reload a new person.
function visitorId() {
  return stored((storage) => {
    if (!storage.getItem(ID_KEY)) storage.setItem(ID_KEY, randomId());
    return storage.getItem(ID_KEY);
  }, UNIDENTIFIED);
}

// Storage throws when it is blocked or full.
function stored(use, otherwise) {
  try {
    return use(localStorage);
  } catch {
    return otherwise;
  }
}

// The letter at the end keeps it from looking like a counter. randomUUID would need HTTPS.
function randomId() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(36)).join("") + "s";
}
