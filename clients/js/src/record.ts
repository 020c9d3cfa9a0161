// A signed record: what it says, whether it is valid, and opening its value.

import { bytesToHex } from "@noble/hashes/utils.js";
import { hashOf, MAX_U64, toText } from "./bytes.js";
import { demand, refusingAs } from "./errors.js";
import {
  DELETE_FLAG,
  decodeFields,
  encodeFields,
  type Fields,
  fieldsFromJson,
  fieldsToJson,
  recordHash,
  signingHash,
  VERSION,
} from "./fields.js";
import { type JsonObject, parseJson } from "./json.js";
import { checkKey, maySign } from "./keys.js";
import { conversationKey, isSealed, unseal } from "./sealing.js";
import { isSigned, type Signer, tidyPublicKey } from "./signer.js";

/** How far two clocks may differ and still count as agreeing. */
export const MAX_CLOCK_SKEW_MS = 600_000n;

/** The two clocks by which records expire. */
export interface Moment {
  /** Unix milliseconds. */
  readonly time: bigint;
  /** The chain's height. While it is 0, nothing expires by height. */
  readonly height: bigint;
}

/**
 * A signed value or delete command under a key. It cannot be changed.
 *
 * One that a `Client` returns has been verified. One that you decode is only well encoded.
 */
export class SignedRecord {
  readonly key: string;
  /** The key's revision. */
  readonly seq: bigint;
  /** When the signer says that it made the record, in Unix milliseconds. */
  readonly issueTime: bigint;
  /** How many milliseconds the record lives after its issue time, or 0 for no limit. */
  readonly ttl: bigint;
  /** The first height at which the record is expired, or 0 for none. */
  readonly expiryHeight: bigint;
  readonly isDelete: boolean;
  /** Whether the value needs a key to be opened. For a blob, ask the `SignedBlob`. */
  readonly isSealed: boolean;
  /** The signer's public key, in hex. */
  readonly publicKey: string;
  /** The signer's account. */
  readonly accountId: string;
  /** The record hash, in hex. */
  readonly hash: string;
  readonly #fields: Fields;
  #isSigned: boolean | undefined;

  private constructor(fields: Fields) {
    this.#fields = fields;
    this.key = new TextDecoder("utf-8", { ignoreBOM: true }).decode(fields.key);
    this.seq = fields.seq;
    this.issueTime = fields.issueTime;
    this.ttl = fields.ttl;
    this.expiryHeight = fields.expiryHeight;
    this.isDelete = (fields.flags & DELETE_FLAG) !== 0;
    this.isSealed = isSealed(fields.value);
    this.publicKey = bytesToHex(fields.pubkey);
    this.accountId = hashOf(fields.pubkey);
    this.hash = recordHash(fields);
    Object.freeze(this);
  }

  /** Reads the wire encoding. */
  static decode(encoded: Uint8Array): SignedRecord {
    return new SignedRecord(decodeFields(Uint8Array.from(encoded)));
  }

  /** Reads the text of the JSON form, as in a line of `sealkv export`. */
  static fromJson(text: string): SignedRecord {
    return recordFromJson(parseJson(text));
  }

  /** The value as it is stored, which may be sealed. */
  get value(): Uint8Array {
    return this.#fields.value.slice();
  }

  get feeProof(): Uint8Array {
    return this.#fields.feeProof.slice();
  }

  encode(): Uint8Array {
    return encodeFields(this.#fields);
  }

  /** The JSON form, for `JSON.stringify`. */
  toJSON(): JsonObject {
    return fieldsToJson(this.#fields);
  }

  /**
   * The value, opened with `me` if it is sealed. The signature is checked either way. For a value
   * that you have sealed for another, give that one's public key as `reader`.
   */
  open(me?: Signer, reader?: string): Uint8Array {
    return openValue(this, this.value, me, reader);
  }

  /** The opened value as text. */
  text(me?: Signer, reader?: string): string {
    return toText(this.open(me, reader));
  }

  /** The opened value, read with `JSON.parse`. */
  json(me?: Signer, reader?: string): unknown {
    const text = this.text(me, reader);
    // The parser's own message can quote the value, which may be a secret.
    return refusingAs("invalid_value", `${this.key} is not JSON`, () => JSON.parse(text));
  }

  isExpired({ time, height }: Moment): boolean {
    const lastAlive = this.issueTime + this.ttl;
    // A sum that overflows 64 bits counts as long expired, on every node.
    const byTime = this.ttl !== 0n && (time > lastAlive || lastAlive > MAX_U64);
    return byTime || (this.expiryHeight !== 0n && this.expiryHeight <= height);
  }

  /** Whether this record wins against `other` under one key: by seq, expiry height, then hash. */
  outranks(other: SignedRecord): boolean {
    if (this.seq !== other.seq) {
      return this.seq > other.seq;
    }
    if (this.expiryHeight !== other.expiryHeight) {
      return this.expiryHeight > other.expiryHeight;
    }
    return this.hash > other.hash;
  }

  /** Whether the signature holds, by the rule for records: strict DER and a low S. */
  hasValidSignature(): boolean {
    const { signature, pubkey } = this.#fields;
    this.#isSigned ??= isSigned(signingHash(this.#fields), signature, pubkey);
    return this.#isSigned;
  }

  /**
   * Throws unless the record is valid at `now`, as far as that can be known without a node: its
   * fields, its times, its signature, and its signer's right to the key.
   */
  verify(now: Moment = { time: BigInt(Date.now()), height: 0n }): void {
    const { version, flags, value } = this.#fields;
    const check = (rule: boolean, code: string, why: string): void =>
      demand(rule, code, `${this.key}: ${why}`);
    check(version === VERSION, "invalid_record", "the version is not 1");
    checkKey(this.key);
    check((flags & ~DELETE_FLAG) === 0, "invalid_record", "unknown flags");
    check(this.issueTime !== 0n, "invalid_record", "the issue time is 0");
    const isDue = this.issueTime <= now.time + MAX_CLOCK_SKEW_MS;
    check(isDue, "issued_in_future", "it is dated over ten minutes ahead of this clock");
    // A delete keeps its record out although its own time has passed.
    check(this.isDelete || !this.isExpired(now), "expired", "its time or height has passed");
    check(this.hasValidSignature(), "invalid_signature", "its signature does not verify");
    check(!this.isDelete || value.length === 0, "invalid_record", "a delete command has a value");
    const isAllowed = maySign(this.key, this.accountId, this.isDelete);
    check(isAllowed, "permission_denied", "the key belongs to another account");
  }
}

export function recordFromFields(fields: Fields): SignedRecord {
  return SignedRecord.decode(encodeFields(fields));
}

export function recordFromJson(json: unknown): SignedRecord {
  return recordFromFields(fieldsFromJson(json));
}

/** Opens `value`, for which `signed` vouches. `reader` is the other party if `me` is the signer. */
export function openValue(
  signed: SignedRecord,
  value: Uint8Array,
  me?: Signer,
  reader?: string,
): Uint8Array {
  demand(signed.hasValidSignature(), "invalid_signature", "its signature does not verify");
  if (!isSealed(value)) {
    return value;
  }
  demand(me, "sealed", `${signed.key} is sealed, and must be opened with a key`);
  const signer = tidyPublicKey(signed.publicKey);
  const otherParty = signer === me.publicKey ? (reader ?? signer) : signer;
  return unseal(conversationKey(me, otherParty), value);
}
