// The half of the client that reads. It needs no secret key.

import { blobPrefix, SignedBlob } from "./blob.js";
import { tidyHash } from "./bytes.js";
import { Checks, type KeyState, type TimeOptions } from "./checks.js";
import { Connection } from "./connection.js";
import { demand, fromNode, hasCode } from "./errors.js";
import { Feed, type WatchOptions } from "./feed.js";
import type { KeyHistory } from "./history.js";
import { asList, asObject, asU64 } from "./json.js";
import { checkKey, checkPrefix, isUnder, mailboxPrefix } from "./keys.js";
import { type Proof, proofFromJson, type SignedRoot, signedRootFromJson } from "./merkle.js";
import type { SignedRecord } from "./record.js";

/** Enough for all parts of any blob, so that they come from one view of the store. */
const PAGE_RECORDS = 256;
/** How many of a mailbox's messages are read; four times what one holds by default. */
const MAX_MESSAGES = 4096;

export interface ClientOptions extends TimeOptions {
  /** The time for one request and its reply; 30,000 by default. */
  readonly deadlineMs?: number;
}

export interface ListOptions {
  /** The key after which to start. */
  readonly after?: string;
  /** The most records to give; all by default. */
  readonly limit?: number;
}

interface Page {
  readonly records: readonly SignedRecord[];
  /** The key after which the next page starts, if there is one. */
  readonly next: string | undefined;
}

export class ReadingClient {
  protected readonly connection: Connection;
  protected readonly checks: Checks;

  /** A client for the node at `url`, which includes any path prefix. Nothing is sent yet. */
  constructor(url: string, options: ClientOptions = {}) {
    this.connection = new Connection(url, options.deadlineMs ?? 30_000);
    this.checks = new Checks(options, this.connection.isLoopback);
  }

  /**
   * The active record under `key`, or null. If the node lacks it and cannot tell whether it exists,
   * this throws with the code `not_ready` or `not_subscribed`.
   */
  async get(key: string): Promise<SignedRecord | null> {
    try {
      const { data } = await this.connection.get("/records", { key: checkKey(key) });
      return this.checks.unlessExpired(fromNode(() => this.checks.valueUnder(key, data ?? {})));
    } catch (error) {
      if (hasCode(error, "not_found")) {
        return null;
      }
      throw error;
    }
  }

  /** What `key` holds by the node's clock, and the seq with which to replace it. */
  async keyState(key: string): Promise<KeyState> {
    const { record, nextSeq } = await this.history(key);
    return { key, record, nextSeq };
  }

  /** The active records under `prefix`, in key order, for `for await`. */
  async *list(prefix: string, options: ListOptions = {}): AsyncGenerator<SignedRecord> {
    const checked = checkPrefix(prefix);
    let left = options.limit ?? Number.MAX_SAFE_INTEGER;
    demand(Number.isSafeInteger(left) && left >= 0, "invalid_value", "limit must be a count");
    let after: string | undefined = options.after ?? "";
    while (after !== undefined && left > 0) {
      const page: Page = await this.#page(checked, after, Math.min(left, PAGE_RECORDS));
      yield* page.records;
      left -= page.records.length;
      after = page.next;
    }
  }

  /** The blob whose manifest is under `key`, or null. */
  async readBlob(key: string): Promise<SignedBlob | null> {
    const { records } = await this.#page(blobPrefix(key), "", PAGE_RECORDS);
    const manifest = records.find((part) => part.key === key);
    if (!manifest) {
      // Unlike a listing, a get fails if the node cannot tell whether the blob exists.
      await this.get(key);
      return null;
    }
    return fromNode(() => new SignedBlob(manifest, records));
  }

  /**
   * The messages in an account's mailbox, oldest first by their senders' word. Anyone can send
   * one, so expect `open` to throw for some.
   */
  async readMail(account: string): Promise<SignedRecord[]> {
    const messages: SignedRecord[] = [];
    for await (const message of this.list(mailboxPrefix(account), { limit: MAX_MESSAGES })) {
      messages.push(message);
    }
    return messages.sort((first, second) => Number(first.issueTime - second.issueTime));
  }

  /**
   * The public key of `account`, from a record that it has signed: one under its own prefixes, or a
   * message in the mailbox of the account `mailbox`. A node cannot give a wrong one.
   */
  async findPublicKey(account: string, mailbox?: string): Promise<string | null> {
    const id = tidyHash(account);
    const own = [`/personal/${id}`, `/blob/${id}`, `/mail/${id}/share`];
    const places = own.map((prefix) => ({ prefix, limit: 1 }));
    if (mailbox !== undefined) {
      places.push({ prefix: mailboxPrefix(mailbox), limit: MAX_MESSAGES });
    }
    for (const { prefix, limit } of places) {
      for await (const record of this.list(prefix, { limit })) {
        // The same key in its long form has another account id, and so another mailbox.
        if (record.accountId === id && record.publicKey.length === 66) {
          return record.publicKey;
        }
      }
    }
    return null;
  }

  /**
   * Follows the keys under `prefix`, or with null all keys. Once this has returned, no change is
   * missed, so to keep a copy, call it first and list afterwards.
   */
  async watch(prefix: string | null, options: WatchOptions = {}): Promise<Feed> {
    const checked = prefix === null ? "" : checkPrefix(prefix);
    return Feed.open(this.connection, this.checks, checked, options);
  }

  /** A proof of the record under `key`, or of its absence. Check it with `verifyProof`. */
  async prove(key: string): Promise<Proof> {
    const reply = await this.connection.get("/proof", { key: checkKey(key) });
    return fromNode(() => {
      const record = this.checks.valueUnder(key, asObject(reply.data).record);
      return { ...proofFromJson(reply.data, reply.signed_root), record };
    });
  }

  /** The node's Merkle root, signed. Check it with `verifyRoot`. */
  async signedRoot(): Promise<SignedRoot> {
    const { data } = await this.connection.get("/root");
    return fromNode(() => signedRootFromJson(data));
  }

  protected async history(key: string): Promise<KeyHistory> {
    const reply = await this.connection.get("/key", { key: checkKey(key) });
    const { time } = this.checks.now();
    return fromNode(() => {
      const state = this.checks.keyState(reply.data, [key]);
      const retained = state.record ?? this.checks.valueUnder(key, reply.lapsed);
      // Only a local node is believed. Another could have us sign a date of its choosing.
      const isClockInDoubt = this.checks.isLocal && (reply.clock ?? "ok") !== "ok";
      const standIn = isClockInDoubt ? asU64(reply.now) : 0n;
      return { ...state, retained, now: standIn > time ? standIn : time, isClockInDoubt };
    });
  }

  async #page(prefix: string, after: string, limit: number): Promise<Page> {
    const query = { prefix, after, limit: String(limit), total: "false" };
    const reply = await this.connection.get("/records/prefix", query);
    return fromNode(() => {
      const listed = asList(reply.data ?? []);
      demand(listed.length <= limit, "untrusted", "it has more records than were asked for");
      let last = after;
      const follows = (record: SignedRecord): boolean =>
        isUnder(record.key, prefix) && record.key > last && !record.isDelete;
      const records = listed.map((json) => {
        const record = this.checks.record(json, follows);
        last = record.key;
        return record;
      });
      // The next page starts after the last checked key, whatever the node's `next` says, so that
      // a node cannot lead a listing in a circle.
      const next = reply.next && records.length > 0 ? last : undefined;
      return { records: records.filter((record) => this.checks.unlessExpired(record)), next };
    });
  }
}
