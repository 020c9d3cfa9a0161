// What a record will say, and signing it.

import { concatBytes, hexToBytes } from "@noble/hashes/utils.js";
import { MAX_U64, toBytes, toU64 } from "./bytes.js";
import { demand } from "./errors.js";
import { DELETE_FLAG, type Fields, signingHash, VERSION } from "./fields.js";
import { asObject } from "./json.js";
import { checkKey } from "./keys.js";
import { recordFromFields, type SignedRecord } from "./record.js";
import { conversationKey, isSealed, seal } from "./sealing.js";
import type { Signer } from "./signer.js";

/** The most bytes that the value of one record can have if it is sealed. */
export const MAX_SEALED_VALUE_BYTES = 14_336;

const MEMBERS = ["key", "value", "seal", "ttl", "expiryHeight", "feeProof"];

/** How long a record lives, and how it is paid for. */
export interface Terms {
  /** Milliseconds from the issue time. By default the record does not expire. */
  readonly ttl?: bigint | number;
  /** The record expires when the chain reaches this height. */
  readonly expiryHeight?: bigint | number;
  /** Needed only where fees are charged: see `autopayProof`. */
  readonly feeProof?: Uint8Array;
}

/** A value with its terms. */
export interface Content extends Terms {
  /** Text is stored as UTF-8. */
  readonly value: Uint8Array | string;
  /**
   * `true` seals the value for its signer, and a public key for that reader and the signer.
   * Otherwise everyone can read it. Only with `false` does it replace a sealed value.
   */
  readonly seal?: boolean | string;
}

/** A record before it has a seq, an issue time and a signature. */
export interface Draft extends Content {
  readonly key: string;
}

/** The place of a record among those of its key. */
export interface Revision {
  readonly seq: bigint | number;
  /** Unix milliseconds; now by default. */
  readonly issueTime?: bigint | number;
}

/** The fields that all records of one write share, as a blob's parts do. */
export type SharedFields = Omit<Fields, "key" | "value" | "signature">;

/** Signs `draft` as this revision of its key. `Client.write` finds the revision for you. */
export function sign(signer: Signer, draft: Draft, revision: Revision): SignedRecord {
  const value = storedValue(signer, draft, MAX_SEALED_VALUE_BYTES);
  return signPart(signer, draft.key, value, sharedFields(signer, draft, revision));
}

/** Signs a command to delete `key`. */
export function signDelete(signer: Signer, key: string, revision: Revision): SignedRecord {
  const shared = { ...sharedFields(signer, {}, revision), flags: DELETE_FLAG };
  return signPart(signer, key, new Uint8Array(), shared);
}

/** The fee proof which says that the signer's address pays this AUTOPAY contract. */
export function autopayProof(contract: string): Uint8Array {
  const name = toBytes(contract.trim());
  demand(name.length > 0 && name.length < 2048, "invalid_fee_proof", "expected a contract");
  // The length has seven bits in each byte, the lowest first.
  const length = name.length < 128 ? [name.length] : [128 + (name.length % 128), name.length >> 7];
  return concatBytes(Uint8Array.of(1, 3, ...length), name);
}

/** The fee proof which says that nothing is paid, for nodes that store for free. */
export function freeLocalProof(): Uint8Array {
  return Uint8Array.of(1, 4);
}

/** A copy, so that the caller can use its own object and bytes again while a write is under way. */
export function copyOf(draft: Draft): Draft {
  const feeProof = Uint8Array.from(toBytes(draft.feeProof ?? ""));
  return { ...draft, feeProof, value: Uint8Array.from(toBytes(draft.value)) };
}

/** Whether everyone could read the value, although nobody has said that they may. */
export function isPlainByDefault(draft: Draft): boolean {
  return draft.seal === undefined && !isSealed(toBytes(draft.value));
}

/** The draft's value, sealed if it is to be. */
export function storedValue(signer: Signer, draft: Draft, maxSealedBytes: number): Uint8Array {
  // A misspelt `seal`, or a reader that was not found, would publish a secret.
  const unknown = Object.keys(asObject(draft)).find((member) => !MEMBERS.includes(member));
  demand(unknown === undefined, "invalid_value", `a draft has no member ${unknown}`);
  const isUnset = "seal" in draft && draft.seal === undefined;
  demand(!isUnset, "invalid_value", "seal is undefined: give true, false or a public key");
  const plain = toBytes(draft.value);
  if (draft.seal === undefined || draft.seal === false) {
    return plain;
  }
  const tooLarge = `${plain.length} bytes, and the limit for a sealed value is ${maxSealedBytes}`;
  demand(plain.length <= maxSealedBytes, "too_large", tooLarge);
  return seal(conversationKey(signer, draft.seal === true ? signer.publicKey : draft.seal), plain);
}

export function sharedFields(signer: Signer, terms: Terms, revision: Revision): SharedFields {
  const issueTime = toU64(revision.issueTime ?? Date.now(), "issueTime");
  const ttl = toU64(terms.ttl ?? 0, "ttl");
  return {
    version: VERSION,
    pubkey: hexToBytes(signer.publicKey),
    seq: toU64(revision.seq, "seq"),
    issueTime,
    // A record whose end overflows 64 bits would count as expired.
    ttl: issueTime + ttl > MAX_U64 ? MAX_U64 - issueTime : ttl,
    expiryHeight: toU64(terms.expiryHeight ?? 0, "expiryHeight"),
    feeProof: toBytes(terms.feeProof ?? ""),
    flags: 0,
  };
}

export function signPart(
  signer: Signer,
  key: string,
  value: Uint8Array,
  shared: SharedFields,
): SignedRecord {
  const unsigned = { ...shared, key: toBytes(checkKey(key)), value };
  return recordFromFields({ ...unsigned, signature: signer.signDigest(signingHash(unsigned)) });
}
