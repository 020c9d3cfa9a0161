// The client: the calls that write, on top of those that read.

import { bytesToHex, randomBytes } from "@noble/hashes/utils.js";
import { chunkKey, isManifestKey, signBlob } from "./blob.js";
import { MAX_U64, tidyHash } from "./bytes.js";
import type { KeyState } from "./checks.js";
import { failureOf, unlessFailure } from "./connection.js";
import { type Content, copyOf, type Draft, isPlainByDefault, sign, signDelete } from "./draft.js";
import { demand, fromNode, hasCode, SealkvError } from "./errors.js";
import { deleteTime, holdsSealed, type KeyHistory, nextSeq, revisionTime } from "./history.js";
import { asList, asObject } from "./json.js";
import { messageKey } from "./keys.js";
import { pause } from "./pause.js";
import { ReadingClient } from "./reading.js";
import type { SignedRecord } from "./record.js";
import { accountIdOf, type Signer } from "./signer.js";

/** How often a write is signed before it gives up on a key that others keep winning. */
const MAX_WRITE_ATTEMPTS = 8;
const MAX_UPDATE_ATTEMPTS = 64;
const LONGEST_UPDATE_PAUSE_MS = 100;
/** So many parts of a blob make a request that fits the smallest memory budget of a node. */
const PARTS_PER_REQUEST = 12;
const MESSAGE_TTL_MS = 7 * 86_400_000;

/** `unchanged` means that the record lost its key or was there; `pending` awaits a blob's rest. */
export type Outcome = "stored" | "unchanged" | "pending";

/** Signs a write with this seq and sends it. It gives null if the write has lost its key. */
type SignAndPut = (history: KeyHistory, seq: bigint) => Promise<SignedRecord | null>;

/** One record or delete command of a batch. */
export interface ConditionalWrite {
  readonly record: SignedRecord;
  /** What its key must hold: the record that you read, or its hash; null for none; or `"any"`. */
  readonly expect: SignedRecord | string | null;
}

/** After a conflict nothing is stored, and `conflicts` has the keys that were in the way. */
export type BatchOutcome =
  | { readonly outcome: "stored" | "unchanged" }
  | { readonly outcome: "conflict"; readonly conflicts: readonly KeyState[] };

/**
 * A client of one node, which checks what it is told.
 *
 * Every record that it returns is under the key that was asked for, is well signed and alive, and,
 * unless a name or the node's policy decides that, comes from a signer who may write that key. No
 * client can tell that a node withholds a record or serves an older one.
 */
export class Client extends ReadingClient {
  /** For each key, the end of the last write that was begun. */
  readonly #lastWrites = new Map<string, Promise<unknown>>();

  /** Signs `draft` with its key's next seq, and returns the record once the node has stored it. */
  async write(signer: Signer, draft: Draft): Promise<SignedRecord> {
    const copy = copyOf(draft);
    return this.#writeNext(signer, copy.key, async (history, seq) => {
      await this.#checkStaysSealed(signer, copy, history);
      return this.#putOne(sign(signer, copy, { seq, issueTime: revisionTime(history, signer) }));
    });
  }

  /** Deletes a record, a message in your mailbox, or the blob whose manifest is under `key`. */
  async delete(signer: Signer, key: string): Promise<SignedRecord> {
    return this.#writeNext(signer, key, (history, seq) =>
      this.#putOne(signDelete(signer, key, { seq, issueTime: deleteTime(history, signer) })),
    );
  }

  /** Stores a larger value as a blob, and returns its manifest. The key comes from `blobKey`. */
  async writeBlob(signer: Signer, draft: Draft): Promise<SignedRecord> {
    const copy = copyOf(draft);
    return this.#writeNext(signer, copy.key, async (history, seq) => {
      await this.#checkStaysSealed(signer, copy, history);
      return this.#putBlob(
        signBlob(signer, copy, { seq, issueTime: revisionTime(history, signer) }),
      );
    });
  }

  /**
   * Puts a message in the mailbox of the reader, who is named by public key. It is sealed unless
   * `seal` is `false`, and lives for 7 days unless `ttl` says otherwise.
   */
  async sendMail(
    signer: Signer,
    reader: string,
    value: Content["value"],
    options: Omit<Content, "value" | "seal"> & { readonly seal?: false } = {},
  ): Promise<SignedRecord> {
    const key = messageKey(accountIdOf(reader), signer.accountId, bytesToHex(randomBytes(12)));
    const seal = options.seal === false ? false : reader;
    return this.write(signer, { ...options, ttl: options.ttl ?? MESSAGE_TTL_MS, key, value, seal });
  }

  /**
   * Replaces the record under `key` with what `change` makes of it: the value, and any seal, ttl or
   * fee proof, none of which carries over. If another writer gets in between, `change` is called
   * again. After an `unreachable` error the change may have been made.
   */
  async update(
    signer: Signer,
    key: string,
    change: (old: SignedRecord | null) => Content | Promise<Content>,
  ): Promise<SignedRecord> {
    for (let attempt = 1; attempt <= MAX_UPDATE_ATTEMPTS; attempt++) {
      const history = await this.history(key);
      if (!history.record) {
        await this.#checkAbsence(key);
      }
      const draft = { ...(await change(history.record)), key };
      await this.#checkStaysSealed(signer, draft, history);
      const seq = nextSeq(history, signer, attempt);
      const record = sign(signer, draft, { seq, issueTime: revisionTime(history, signer) });
      if (await this.#putFirst({ record, expect: history.record })) {
        return record;
      }
      await pause(Math.min(2 ** attempt, LONGEST_UPDATE_PAUSE_MS));
    }
    throw contended(key);
  }

  /** Has the node store a record or delete command that is signed already, if it wins its key. */
  async put(record: SignedRecord): Promise<Outcome> {
    const reply = unlessFailure(await this.connection.post("/records", record));
    if (reply.pending) {
      return "pending";
    }
    return reply.changed ? "stored" : "unchanged";
  }

  /** Has the node store all of these writes, or none. It takes up to 512, with no key twice. */
  async putBatch(writes: readonly ConditionalWrite[]): Promise<BatchOutcome> {
    const body = writes.map(({ record, expect }) => ({ record, expect: conditionOf(expect) }));
    const reply = await this.connection.post("/batch", { writes: body });
    if (reply.cause !== "conflict") {
      return { outcome: unlessFailure(reply).changed ? "stored" : "unchanged" };
    }
    const keys = writes.map(({ record }) => record.key);
    const conflicts = fromNode(() =>
      asList(reply.conflicts).map((state) => this.checks.keyState(state, keys)),
    );
    return { outcome: "conflict", conflicts };
  }

  /** Writes of one key take turns, so that the one that was begun last is the one that stays. */
  async #writeNext(signer: Signer, key: string, signAndPut: SignAndPut): Promise<SignedRecord> {
    const start = (): Promise<SignedRecord> => this.#writeUntilStored(signer, key, signAndPut);
    const written = (this.#lastWrites.get(key) ?? Promise.resolve()).then(start, start);
    this.#lastWrites.set(key, written);
    try {
      return await written;
    } finally {
      if (this.#lastWrites.get(key) === written) {
        this.#lastWrites.delete(key);
      }
    }
  }

  /** Calls `signAndPut` with the key's next seq, and again if another writer took that seq. */
  async #writeUntilStored(
    signer: Signer,
    key: string,
    signAndPut: SignAndPut,
  ): Promise<SignedRecord> {
    for (let attempt = 1; attempt <= MAX_WRITE_ATTEMPTS; attempt++) {
      const history = await this.history(key);
      const seq = nextSeq(history, signer, attempt);
      const stored = await signAndPut(history, seq);
      if (stored) {
        return stored;
      }
      demand(seq < MAX_U64, "invalid_seq", `the seq of ${key} can go no higher`);
    }
    throw contended(key);
  }

  async #putOne(record: SignedRecord): Promise<SignedRecord | null> {
    const outcome = await this.put(record);
    demand(outcome !== "pending", "invalid_key", "a blob's parts are written with writeBlob");
    return outcome === "stored" ? record : null;
  }

  async #putBlob(parts: readonly [SignedRecord, ...SignedRecord[]]): Promise<SignedRecord | null> {
    for (let start = 0; start < parts.length; start += PARTS_PER_REQUEST) {
      const records = parts.slice(start, start + PARTS_PER_REQUEST);
      const { data } = unlessFailure(await this.connection.post("/import", { records }));
      const verdicts = fromNode(() => asList(data));
      // If the manifest has lost, its chunks are refused as a result, and that is no error.
      if (start === 0 && verdicts[0] === "unchanged") {
        return null;
      }
      const failure = verdicts.find((verdict) => typeof verdict !== "string");
      if (failure !== undefined) {
        throw failureOf(fromNode(() => asObject(failure)));
      }
    }
    const [manifest] = parts;
    const { record } = await this.keyState(manifest.key);
    return record?.hash === manifest.hash ? manifest : null;
  }

  /**
   * Whether it was this call that stored the write. Finding it stored is not enough: signing is
   * deterministic, so a writer who makes the same change with the same date has the same record.
   */
  async #putFirst(write: ConditionalWrite): Promise<boolean> {
    try {
      return (await this.putBatch([write])).outcome === "stored";
    } catch (lost) {
      if (!hasCode(lost, "unreachable")) {
        throw lost;
      }
      // After a conflict the first send may have been stored and replaced since, so starting again
      // could make the change twice.
      const again = await this.putBatch([write]).catch(() => undefined);
      if (!again || again.outcome === "conflict") {
        throw lost;
      }
      return true;
    }
  }

  /** Fails if `key` may have a record that has not reached the node. An update would overwrite it. */
  async #checkAbsence(key: string): Promise<void> {
    try {
      await this.get(key);
    } catch (error) {
      if (!hasCode(error, "not_subscribed")) {
        throw error;
      }
    }
  }

  /** Without this check, reading a sealed value, editing it and writing it back would publish it. */
  async #checkStaysSealed(signer: Signer, draft: Draft, history: KeyHistory): Promise<void> {
    if (!history.retained || !isPlainByDefault(draft)) {
      return;
    }
    const start = isManifestKey(draft.key) ? await this.history(chunkKey(draft.key, 0)) : history;
    const advice = `${draft.key} is sealed: seal the new value too, or publish it with seal: false`;
    demand(!holdsSealed(start, signer), "would_unseal", advice);
  }
}

function contended(key: string): SealkvError {
  return new SealkvError("declined", "contended", `others keep changing ${key}`, true);
}

function conditionOf(expect: ConditionalWrite["expect"]): string {
  if (expect === null) {
    return "absent";
  }
  demand(expect, "invalid_value", "each write of a batch says what it expects");
  if (typeof expect !== "string") {
    return expect.hash;
  }
  return expect === "any" || expect === "absent" ? expect : tidyHash(expect);
}
