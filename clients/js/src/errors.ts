/**
 * What the caller should make of an error.
 *
 * - `refused`: the input broke a rule, here or on the node. Sending it again will not help.
 * - `declined`: the node did not carry the request out for another reason, such as `not_ready`.
 * - `unreachable`: no whole reply came in time. A write may have been stored all the same.
 * - `untrusted`: the reply is malformed, or holds a record that is forged or was not asked for.
 */
export type ErrorKind = "refused" | "declined" | "unreachable" | "untrusted";

const MAX_MESSAGE_CHARS = 500;

/** What this package throws, unless an argument is not of its declared type. */
export class SealkvError extends Error {
  override readonly name = "SealkvError";
  readonly kind: ErrorKind;
  /** The reason, for programs. It is spelled like a node's `cause`, such as `invalid_key`. */
  readonly code: string;
  /** Whether the same call may work later. */
  readonly retryable: boolean;

  constructor(kind: ErrorKind, code: string, message: string, retryable = kind === "unreachable") {
    super(harmless(message));
    this.kind = kind;
    this.code = harmless(code);
    this.retryable = retryable;
  }
}

/** Refuses with this code unless `rule` holds. */
export function demand(rule: unknown, code: string, message: string): asserts rule {
  if (!rule) {
    throw new SealkvError("refused", code, message);
  }
}

/** Returns what `read` gives, and turns any error of another library into a refusal. */
export function refusingAs<T>(code: string, message: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof SealkvError ? error : new SealkvError("refused", code, message);
  }
}

/** Returns what `read` makes of a node's reply. Whatever goes wrong in it is the node's fault. */
export function fromNode<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    const message = `the node's reply cannot be trusted: ${messageOf(error)}`;
    throw new SealkvError("untrusted", "untrusted", message);
  }
}

export function unreachable(why: unknown): SealkvError {
  const message = `the node cannot be reached: ${messageOf(why)}`;
  return new SealkvError("unreachable", "unreachable", message);
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof SealkvError && error.code === code;
}

function messageOf(error: unknown): string {
  if (!(error instanceof Error)) {
    return String(error);
  }
  // Node says only "fetch failed", and gives the reason as the cause.
  return error.cause instanceof Error ? `${error.message}: ${error.cause.message}` : error.message;
}

/** Messages quote a node's words, so they are shortened and lose their control characters. */
function harmless(text: string): string {
  return text.slice(0, MAX_MESSAGE_CHARS).replace(/\p{C}/gu, "\ufffd");
}
