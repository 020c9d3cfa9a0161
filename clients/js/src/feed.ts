// Following a node's changes, across lost connections.
//
// The events are read here, because `EventSource` is missing from Node, and neither it nor the
// libraries pass on an event that has only an id. Those keep a quiet watcher's cursor fresh.

import { tidyHash } from "./bytes.js";
import type { Checks } from "./checks.js";
import { type Connection, piecesOf, readReply, unlessFailure } from "./connection.js";
import { demand, fromNode, SealkvError, unreachable } from "./errors.js";
import { asObject, asText, parseJson } from "./json.js";
import { checkKey, isUnder } from "./keys.js";
import { pause } from "./pause.js";
import type { SignedRecord } from "./record.js";

/** Three times the largest event. */
const MAX_LINE_CHARS = 64 << 10;
/** A node sends something every ten seconds, so a connection that is silent for longer is dead. */
const MAX_SILENCE_MS = 30_000;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 10_000;
const KINDS = ["put", "delete", "expire", "remove", "conflict"] as const;

/** One change to one key. A watcher that keeps a copy skips the kind `conflict`. */
export interface Change {
  readonly kind: (typeof KINDS)[number];
  readonly key: string;
  /** The hash of the new record or the delete command, or else of the record that left. */
  readonly hash: string;
  /** That record, verified, if it is still current. Without it the change is the node's word. */
  readonly record: SignedRecord | null;
  /** The place just after this change. */
  readonly cursor: string;
}

/** Changes were missed. List the records again; the watch goes on from the present. */
export interface Gap {
  readonly kind: "gap";
  readonly cursor: string;
}

export type Update = Change | Gap;

export interface WatchOptions {
  /** Where to go on, from an earlier update or feed. By default the watch starts now. */
  readonly cursor?: string;
  /** Is told of each lost connection, before the feed connects again. */
  readonly onRetry?: (error: SealkvError) => void;
}

/** What the lines before a blank line said. */
interface ServerEvent {
  id?: string;
  name?: string;
  data?: string;
}

/**
 * A node's changes, for `for await`. It connects again by itself and misses nothing. It ends when
 * it is closed or the loop is left, and throws if the node sends what cannot be trusted.
 */
export class Feed implements AsyncIterable<Update> {
  readonly #connection: Connection;
  readonly #checks: Checks;
  readonly #prefix: string;
  readonly #onRetry: WatchOptions["onRetry"];
  readonly #closing = new AbortController();
  #cursor: string;
  #events: AsyncGenerator<ServerEvent> | undefined;

  private constructor(
    connection: Connection,
    checks: Checks,
    prefix: string,
    options: WatchOptions,
  ) {
    this.#connection = connection;
    this.#checks = checks;
    this.#prefix = prefix;
    this.#onRetry = options.onRetry;
    this.#cursor = options.cursor?.trim() ?? "";
  }

  /** Use `Client.watch`. An empty prefix stands for all keys. */
  static async open(
    connection: Connection,
    checks: Checks,
    prefix: string,
    options: WatchOptions,
  ): Promise<Feed> {
    const feed = new Feed(connection, checks, prefix, options);
    feed.#events = await feed.#connect();
    return feed;
  }

  /** The place after all that has been returned. Keep it to resume after a reload or a restart. */
  get cursor(): string {
    return this.#cursor;
  }

  close(): void {
    this.#closing.abort();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Update> {
    const { signal } = this.#closing;
    let pauseMs = FIRST_PAUSE_MS;
    try {
      while (!signal.aborted) {
        try {
          const events = this.#events ?? (await this.#connect());
          this.#events = undefined;
          for await (const event of events) {
            pauseMs = FIRST_PAUSE_MS;
            signal.throwIfAborted();
            yield* this.#take(event);
          }
          throw unreachable("the feed ended");
        } catch (error) {
          if (signal.aborted) {
            return;
          }
          if (!(error instanceof SealkvError && error.retryable)) {
            throw error;
          }
          this.#onRetry?.(error);
        }
        await pause(pauseMs, signal);
        pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      }
    } finally {
      this.close();
    }
  }

  /** Returns the events that follow `ready`. */
  async #connect(): Promise<AsyncGenerator<ServerEvent>> {
    const events = eventsOf(this.#pieces());
    const first = await events.next();
    if (first.done) {
      throw unreachable("the feed ended");
    }
    const { id } = first.value;
    if (!id || (this.#cursor && id !== this.#cursor.toLowerCase())) {
      await events.return(undefined);
      throw new SealkvError("untrusted", "untrusted", "the feed starts at the wrong place");
    }
    this.#cursor = id;
    return events;
  }

  /** The text of one connection. Only time spent waiting for the node counts as silence. */
  async *#pieces(): AsyncGenerator<string> {
    const request = new AbortController();
    const abort = (): void => request.abort(new Error("it is silent"));
    this.#closing.signal.addEventListener("abort", abort);
    let timer = setTimeout(abort, this.#connection.deadlineMs);
    try {
      const query = { prefix: this.#prefix, cursor: this.#cursor };
      const response = await this.#connection.open("/watch", query, request.signal);
      if (!response.headers.get("content-type")?.startsWith("text/event-stream")) {
        unlessFailure(await readReply(response));
        throw new SealkvError("untrusted", "untrusted", "the node's reply is not a stream");
      }
      for await (const piece of piecesOf(response)) {
        clearTimeout(timer);
        yield piece;
        timer = setTimeout(abort, MAX_SILENCE_MS);
      }
    } finally {
      clearTimeout(timer);
      this.#closing.signal.removeEventListener("abort", abort);
    }
  }

  /** Moves the cursor past `event`, and gives its update if it has one. */
  *#take({ id, name, data }: ServerEvent): Generator<Update> {
    const update = data && !name ? fromNode(() => this.#check(parseJson(data))) : undefined;
    this.#cursor = update?.cursor ?? id ?? this.#cursor;
    if (update) {
      yield update;
    }
  }

  #check(json: unknown): Update {
    const members = asObject(json);
    const cursor = asText(members.cursor);
    if (members.kind === "gap") {
      return { kind: "gap", cursor };
    }
    const kind = KINDS.find((known) => known === members.kind);
    demand(kind, "untrusted", "a change is of an unknown kind");
    const key = checkKey(asText(members.key));
    const hash = tidyHash(asText(members.hash));
    const isWatched = !this.#prefix || isUnder(key, this.#prefix);
    demand(isWatched, "untrusted", `${key} is not what was asked for`);
    const isAsClaimed = (record: SignedRecord): boolean =>
      record.key === key &&
      record.hash === hash &&
      (kind === "conflict" || kind === (record.isDelete ? "delete" : "put"));
    const record = members.record ? this.#checks.record(members.record, isAsClaimed) : null;
    return { kind, key, hash, cursor, record: this.#checks.unlessExpired(record) };
  }
}

async function* eventsOf(pieces: AsyncIterable<string>): AsyncGenerator<ServerEvent> {
  let event: ServerEvent = {};
  let unfinished = "";
  for await (const piece of pieces) {
    const lines = (unfinished + piece).split("\n");
    const fits = lines.every((line) => line.length <= MAX_LINE_CHARS);
    fromNode(() => demand(fits, "too_large", "an event is over 64 KiB"));
    unfinished = lines.pop() ?? "";
    for (const line of lines.map((untrimmed) => untrimmed.trimEnd())) {
      const [, field, value] = /^(id|event|data): ?(.*)$/s.exec(line) ?? [];
      if (line === "") {
        yield event;
        event = {};
      } else if (field) {
        event = { ...event, [field === "event" ? "name" : field]: value };
      }
    }
  }
}
