// Calls to the server. One that fails throws an error whose message is for the visitor.

import { token } from "./token.js";

const PATIENCE_MS = 8000;

export async function call(path, body, { signal, keepalive } = {}) {
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  const request = {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    referrerPolicy: "same-origin", // With no referrer, some browsers hide our origin from us too.
    keepalive,
  };
  if (body) {
    request.method = "POST";
    request.headers["Content-Type"] = "application/json";
    request.body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(path, request);
    if (response.ok) return response.status === 204 ? null : await response.json();
  } catch {
    throw Error(timeout.aborted ? "The server is not answering." : "The server cannot be reached.");
  }
  throw Error(await refusal(response));
}

async function refusal(response) {
  if (response.status === 503) return "The server is busy.";
  const answer = await response.json().catch(() => null);
  return answer?.detail ?? `The server answered with error ${response.status}.`;
}
