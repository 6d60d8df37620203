// Calls to the public routes. Paths are relative, so that the page also works behind a prefix.

import { stringify } from "./common/json.js";
import { OWN_PAGE } from "./common/own-page.js";
import { askForToken, storedToken } from "./page/token.js";

const BUSY_STATUSES = [408, 429, 503];

/** A request that failed, with the diagnostics that say why. */
export class Refusal extends Error {
  constructor(diagnostics, truncated = false) {
    super(diagnostics[0].message);
    this.diagnostics = diagnostics;
    this.truncated = truncated;
  }

  static saying(message, pointer = "") {
    return new Refusal([{ severity: "error", message, pointer }]);
  }

  /** Says that the request is not at fault, so that the same one may succeed later. */
  passing(isPassing = true) {
    this.isPassing = isPassing;
    return this;
  }
}

export async function describeService() {
  const [capabilities, described] = await Promise.all([getJson("v1/capabilities"), getJson("openapi.json")]);
  return { capabilities, schemas: described.components.schemas };
}

export function get(path) {
  return call(path, {});
}

export async function getJson(path) {
  return jsonOf(await get(path));
}

/** The kernel goes as it was typed, since JavaScript would round its long integers. */
export async function post(route, kernel, fields, signal) {
  if (kernel.fault) throw new Refusal([kernel.fault]);
  const body = `{"kernel": ${kernel.json}, ${stringify(fields).slice(1)}`;
  const headers = { "Content-Type": "application/json" };
  return jsonOf(await call(`v1/${route}`, { method: "POST", body, headers, signal }));
}

async function call(path, request) {
  const token = storedToken();
  const headers = { ...request.headers, ...OWN_PAGE, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...request, headers }).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401) {
    if (storedToken() !== token || (await askForToken())) return call(path, request);
    throw Refusal.saying("This service wants a token. Load the page again to give one.");
  }
  if (response.headers.get("Content-Type") !== "application/problem+json") {
    throw Refusal.saying(`The service answered with the status ${response.status}.`).passing();
  }
  const problem = await jsonOf(response);
  throw new Refusal(problem.diagnostics, problem.truncated).passing(BUSY_STATUSES.includes(response.status));
}

function jsonOf(response) {
  return response.json().catch(unreachable);
}

function unreachable() {
  throw Refusal.saying("The service cannot be reached. Check that it is running.").passing();
}
