// What is checked of every record that a node returns.

import { toU64 } from "./bytes.js";
import { demand } from "./errors.js";
import { asObject, asText, asU64 } from "./json.js";
import { type Moment, recordFromJson, type SignedRecord } from "./record.js";

/** How a client judges times. */
export interface TimeOptions {
  /** Unix milliseconds, which date new records and judge their expiry; `Date.now` by default. */
  readonly clock?: () => bigint | number;
  /** The chain's height. Without it, expiry by height is left to the node. */
  readonly height?: () => bigint | number;
  /**
   * Whether the node is your own, so that its word on the time is taken. By default it is if its
   * URL is on loopback. Give `false` for a tunnel to somebody else's node.
   */
  readonly isLocal?: boolean;
}

/** What a key holds, as a writer needs to know it. */
export interface KeyState {
  readonly key: string;
  /** Its active record, by the node's clock. */
  readonly record: SignedRecord | null;
  /** The lowest seq that is sure to win the key, even if it holds a delete. */
  readonly nextSeq: bigint;
}

export class Checks {
  readonly isLocal: boolean;
  readonly #options: TimeOptions;

  constructor(options: TimeOptions, isLoopback: boolean) {
    this.isLocal = options.isLocal ?? isLoopback;
    this.#options = options;
  }

  now(): Moment {
    const { clock = Date.now, height } = this.#options;
    return { time: toU64(clock(), "the time"), height: toU64(height?.() ?? 0, "the height") };
  }

  /**
   * Reads and verifies a record. Expiry is not checked, because an honest node's record can expire
   * on its way here.
   */
  record(json: unknown, wasAskedFor: (record: SignedRecord) => boolean): SignedRecord {
    const record = recordFromJson(json);
    demand(wasAskedFor(record), "untrusted", `${record.key} is not what was asked for`);
    // A local node shares our clock, and may have stored the record when that was ahead.
    const { time } = this.now();
    const isDateTaken = this.isLocal || record.issueTime < time;
    record.verify({ time: isDateTaken ? record.issueTime : time, height: 0n });
    return record;
  }

  /** The same for the value under one key, which may be missing. */
  valueUnder(key: string, json: unknown): SignedRecord | null {
    return json ? this.record(json, (record) => record.key === key && !record.isDelete) : null;
  }

  keyState(json: unknown, askedFor: readonly string[]): KeyState {
    const members = asObject(json);
    const key = asText(members.key);
    demand(askedFor.includes(key), "untrusted", `${key} is not what was asked for`);
    return { key, record: this.valueUnder(key, members.record), nextSeq: asU64(members.next_seq) };
  }

  unlessExpired(record: SignedRecord | null): SignedRecord | null {
    return record?.isExpired(this.now()) ? null : record;
  }
}
