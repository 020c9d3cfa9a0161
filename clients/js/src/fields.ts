// A record's raw fields: their limits, their two encodings, and the hashes over them.

import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes } from "@noble/hashes/utils.js";
import { base64 } from "@scure/base";
import { hashOf, littleEndian, Reader, toBytes, varbytes } from "./bytes.js";
import { demand, refusingAs } from "./errors.js";
import { asObject, asText, asU64, type JsonObject } from "./json.js";
import { MAX_KEY_BYTES } from "./keys.js";

/** The most bytes that an encoded record may have, all fields included. */
export const MAX_RECORD_BYTES = 16_384;
export const VERSION = 1;
export const DELETE_FLAG = 1;

const MAX_PUBKEY_BYTES = 128;
const MAX_SIGNATURE_BYTES = 256;
const MAX_FEE_PROOF_BYTES = 2048;
const SIGNING_DOMAIN = toBytes("satoshinet-dkvs-record-v1");

/** A record's fields as they are on the wire, in wire order and unchecked. */
export interface Fields {
  readonly version: number;
  readonly key: Uint8Array;
  readonly value: Uint8Array;
  readonly pubkey: Uint8Array;
  readonly signature: Uint8Array;
  readonly seq: bigint;
  readonly issueTime: bigint;
  readonly ttl: bigint;
  readonly expiryHeight: bigint;
  readonly feeProof: Uint8Array;
  readonly flags: number;
}

export function encodeFields(fields: Fields): Uint8Array {
  const variable = [fields.key, fields.value, fields.pubkey, fields.signature];
  const tooLarge = `a record has at most ${MAX_RECORD_BYTES} bytes; a larger value needs a blob`;
  const fits = (bytes: Uint8Array): boolean => bytes.length <= MAX_RECORD_BYTES;
  demand([...variable, fields.feeProof].every(fits), "too_large", tooLarge);
  const encoded = concatBytes(
    littleEndian(fields.version, 4),
    ...variable.map(varbytes),
    encodeIntegers(fields),
    varbytes(fields.feeProof),
    littleEndian(fields.flags, 4),
  );
  demand(fits(encoded), "too_large", tooLarge);
  return encoded;
}

export function decodeFields(encoded: Uint8Array): Fields {
  demand(encoded.length <= MAX_RECORD_BYTES, "invalid_record", "it is over 16,384 bytes");
  const reader = new Reader(encoded, "invalid_record");
  const fields = {
    version: reader.small(4),
    key: reader.varbytes(MAX_KEY_BYTES),
    value: reader.varbytes(MAX_RECORD_BYTES),
    pubkey: reader.varbytes(MAX_PUBKEY_BYTES),
    signature: reader.varbytes(MAX_SIGNATURE_BYTES),
    seq: reader.u64(),
    issueTime: reader.u64(),
    ttl: reader.u64(),
    expiryHeight: reader.u64(),
    feeProof: reader.varbytes(MAX_FEE_PROOF_BYTES),
    flags: reader.small(4),
  };
  reader.finish();
  return fields;
}

/** The JSON form. Its 64-bit numbers are strings, so that `JSON.stringify` can write it. */
export function fieldsToJson(fields: Fields): JsonObject {
  return {
    Version: fields.version,
    Key: new TextDecoder().decode(fields.key),
    Value: base64.encode(fields.value),
    PubKey: base64.encode(fields.pubkey),
    Signature: base64.encode(fields.signature),
    Seq: String(fields.seq),
    IssueTime: String(fields.issueTime),
    TTL: String(fields.ttl),
    ExpiryHeight: String(fields.expiryHeight),
    FeeProof: base64.encode(fields.feeProof),
    Flags: fields.flags,
  };
}

/** Reads what `parseJson` has made of the JSON form. */
export function fieldsFromJson(json: unknown): Fields {
  const members = asObject(json);
  const bytes = (name: string): Uint8Array =>
    refusingAs("invalid_record", `${name} is not padded base64`, () =>
      base64.decode(asText(members[name] ?? "")),
    );
  const u64 = (name: string): bigint => {
    const value = members[name] ?? 0n;
    return asU64(typeof value === "string" && /^\d{1,20}$/.test(value) ? BigInt(value) : value);
  };
  const u32 = (name: string): number => {
    demand(u64(name) < 2 ** 32, "invalid_record", `${name} is too large`);
    return Number(u64(name));
  };
  return {
    version: u32("Version"),
    key: toBytes(asText(members.Key)),
    value: bytes("Value"),
    pubkey: bytes("PubKey"),
    signature: bytes("Signature"),
    seq: u64("Seq"),
    issueTime: u64("IssueTime"),
    ttl: u64("TTL"),
    expiryHeight: u64("ExpiryHeight"),
    feeProof: bytes("FeeProof"),
    flags: u32("Flags"),
  };
}

/** The digest that the signature covers. */
export function signingHash(fields: Omit<Fields, "signature">): Uint8Array {
  return sha256(signedBytes(fields));
}

/** The hash that names a record. It covers every field. */
export function recordHash(fields: Fields): string {
  return hashOf(sha256(concatBytes(signedBytes(fields), withLength(fields.signature))));
}

function signedBytes(fields: Omit<Fields, "signature">): Uint8Array {
  return concatBytes(
    withLength(SIGNING_DOMAIN),
    littleEndian(fields.version, 4),
    withLength(fields.key),
    sha256(fields.value),
    withLength(fields.pubkey),
    encodeIntegers(fields),
    sha256(fields.feeProof),
    littleEndian(fields.flags, 4),
  );
}

function encodeIntegers(fields: Omit<Fields, "signature">): Uint8Array {
  const integers = [fields.seq, fields.issueTime, fields.ttl, fields.expiryHeight];
  return concatBytes(...integers.map((integer) => littleEndian(integer, 8)));
}

function withLength(bytes: Uint8Array): Uint8Array {
  return concatBytes(littleEndian(bytes.length, 8), bytes);
}
