// Requests to one node, within a deadline and a limit of size.

import { demand, fromNode, refusingAs, SealkvError, unreachable } from "./errors.js";
import { asObject, asText, type JsonObject, parseJson } from "./json.js";

const MAX_REPLY_CHARS = 16 << 20;
/** Timers take no longer span. */
const MAX_DEADLINE_MS = 2 ** 31 - 1;

/** The causes with which a node says that a record broke a rule. Any other is `declined`. */
const REFUSALS = new RegExp(
  "^(invalid_.*|too_large|issued_in_future|expired|delete_too_old|permission_denied|unresolved|" +
    "mailbox_full|fee_proof_required|fee_capacity_exceeded)$",
);

export type Query = { readonly [name: string]: string };

export class Connection {
  /** The node's URL, with no trailing slash. */
  readonly url: string;
  readonly deadlineMs: number;

  constructor(url: string, deadlineMs: number) {
    const isInRange = deadlineMs >= 1 && deadlineMs <= MAX_DEADLINE_MS;
    demand(isInRange, "invalid_value", "the deadline must be from a millisecond to 24 days");
    this.url = tidyUrl(url);
    this.deadlineMs = Math.ceil(deadlineMs);
  }

  get isLoopback(): boolean {
    return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(this.url).hostname);
  }

  /** The members of a reply that reports success. */
  async get(route: string, query: Query = {}): Promise<JsonObject> {
    const response = await this.open(route, query, AbortSignal.timeout(this.deadlineMs));
    return unlessFailure(await readReply(response));
  }

  /** The members of the reply, which may report a failure. */
  async post(route: string, body: unknown): Promise<JsonObject> {
    const response = await this.#fetch(route, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(this.deadlineMs),
    });
    return readReply(response);
  }

  /** A response whose body is still to be read. */
  open(route: string, query: Query, signal: AbortSignal): Promise<Response> {
    return this.#fetch(`${route}?${new URLSearchParams(query)}`, { signal });
  }

  async #fetch(route: string, init: RequestInit): Promise<Response> {
    let response: Response;
    try {
      // With `redirect: "error"`, Node 20 can lose the signal, and then keeps no deadline.
      const url = `${this.url}/v3/dkvs${route}`;
      response = await fetch(url, { ...init, redirect: "manual", cache: "no-store" });
    } catch (error) {
      // A browser does not tell a page whether it was the network or the origin that failed.
      const isInBrowser = "location" in globalThis && error instanceof TypeError;
      throw unreachable(isInBrowser ? "it is down, or its cors_origins lack this page" : error);
    }
    if (response.type === "opaqueredirect" || (response.status >= 300 && response.status < 400)) {
      await response.body?.cancel();
      throw unreachable("its URL leads to a redirect, which is not followed");
    }
    return response;
  }
}

/** The text of a response, piece by piece as it arrives. */
export async function* piecesOf(response: Response): AsyncGenerator<string> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) {
    return;
  }
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      yield piece.value;
    }
  } catch (error) {
    throw unreachable(error);
  } finally {
    // This fails only if reading has failed already.
    reader.cancel().catch(() => {});
  }
}

export async function readReply(response: Response): Promise<JsonObject> {
  let text = "";
  for await (const piece of piecesOf(response)) {
    text += piece;
    fromNode(() => demand(text.length <= MAX_REPLY_CHARS, "too_large", "it is over 16 MiB"));
  }
  // Such a status without a node's `code` comes from a proxy that cannot or will not reach the node.
  if ((response.status >= 500 || response.status === 429) && !/"code":\s*-1\b/.test(text)) {
    throw unreachable(`HTTP status ${response.status}`);
  }
  return fromNode(() => asObject(parseJson(text)));
}

export function unlessFailure(reply: JsonObject): JsonObject {
  if (reply.code !== 0n) {
    throw failureOf(reply);
  }
  return reply;
}

export function failureOf(reply: JsonObject): SealkvError {
  const [code, message] = fromNode(() => [asText(reply.cause ?? ""), asText(reply.msg)] as const);
  const kind = REFUSALS.test(code) ? "refused" : "declined";
  return new SealkvError(kind, code, message, reply.retryable === true);
}

/** Without a scheme a URL is `http`, a port alone is on loopback, and a path is on this page's host. */
function tidyUrl(typed: string): string {
  return refusingAs("invalid_value", "the node's URL is malformed", () => {
    const text = typed.trim().replace(/^\d+$/, "127.0.0.1:$&");
    const isWhole = text.startsWith("/") || text.includes("://");
    const url = new URL(isWhole ? text : `http://${text}`, globalThis.location?.href);
    const isPlain = /^https?:$/.test(url.protocol) && !url.search && !url.hash && !url.username;
    demand(isPlain, "invalid_value", "the node's URL must be http or https, with no query or user");
    return url.href.replace(/\/+$/, "");
  });
}
