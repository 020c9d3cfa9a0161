// Values that are too large for one record: a manifest, and chunks that it lists by hash.

import { concatBytes } from "@noble/hashes/utils.js";
import { hashOf, toBytes, toText } from "./bytes.js";
import { type Draft, type Revision, sharedFields, signPart, storedValue } from "./draft.js";
import { demand } from "./errors.js";
import { MAX_RECORD_BYTES } from "./fields.js";
import { asList, asObject, asText, asU64, parseJson, toJson } from "./json.js";
import { checkKey, isUnder } from "./keys.js";
import { openValue, type SignedRecord } from "./record.js";
import { isSealed } from "./sealing.js";
import type { Signer } from "./signer.js";

/** It leaves room in a record for the longest key and fee proof. */
const CHUNK_BYTES = 13_632;
/** The hashes of more chunks would not fit in a manifest. By default a node takes only 1 MiB. */
const MAX_BLOB_BYTES = 238 * CHUNK_BYTES;
const MANIFEST = "/manifest";

interface Manifest {
  readonly contentHash: string;
  readonly totalSize: number;
  readonly chunkSize: number;
  readonly chunkHashes: readonly string[];
  readonly ttl: bigint;
  readonly expiryHeight: bigint;
}

/** A blob that was read whole, with the signed manifest that vouches for it. */
export class SignedBlob {
  /** The record that names the blob's signer, lifetime and hashes. */
  readonly manifest: SignedRecord;
  readonly isSealed: boolean;
  readonly #content: Uint8Array;

  /** Checks `chunks`, which may be in any order, against the manifest, and joins them. */
  constructor(manifest: SignedRecord, chunks: readonly SignedRecord[]) {
    this.manifest = manifest;
    this.#content = join(manifest, chunks);
    this.isSealed = isSealed(this.#content);
  }

  /** The bytes as they are stored, which may be sealed. */
  get content(): Uint8Array {
    return this.#content.slice();
  }

  /** The content, opened as `SignedRecord.open` opens a value. */
  open(me?: Signer, reader?: string): Uint8Array {
    return openValue(this.manifest, this.content, me, reader);
  }
}

/** Cuts the draft's value into a blob and signs every part: the manifest first, then the chunks. */
export function signBlob(
  signer: Signer,
  draft: Draft,
  revision: Revision,
): [SignedRecord, ...SignedRecord[]] {
  const content = storedValue(signer, draft, MAX_BLOB_BYTES);
  demand(content.length > 0, "invalid_manifest", "a blob cannot be empty");
  demand(content.length <= MAX_BLOB_BYTES, "too_large", `no blob has over ${MAX_BLOB_BYTES} bytes`);
  const chunks: Uint8Array[] = [];
  for (let start = 0; start < content.length; start += CHUNK_BYTES) {
    chunks.push(content.subarray(start, start + CHUNK_BYTES));
  }
  const shared = sharedFields(signer, draft, revision);
  const manifest = toJson({
    content_hash: hashOf(content),
    total_size: content.length,
    chunk_size: CHUNK_BYTES,
    chunk_count: chunks.length,
    chunk_hashes: chunks.map((chunk) => hashOf(chunk)),
    ttl: shared.ttl || undefined,
    expiry_height: shared.expiryHeight || undefined,
  });
  return [
    signPart(signer, draft.key, toBytes(manifest), shared),
    ...chunks.map((chunk, index) => signPart(signer, chunkKey(draft.key, index), chunk, shared)),
  ];
}

export function isManifestKey(key: string): boolean {
  return isUnder(key, "/blob") && key.endsWith(MANIFEST);
}

/** The prefix of all parts of the blob whose manifest is under `key`. */
export function blobPrefix(key: string): string {
  demand(isManifestKey(checkKey(key)), "invalid_key", "a blob goes by its manifest's key");
  return key.slice(0, -MANIFEST.length);
}

export function chunkKey(manifestKey: string, index: number): string {
  return `${blobPrefix(manifestKey)}/chunk/${index}`;
}

/** Reads a manifest's value, whose members match in any case, and checks that it is consistent. */
export function parseManifest(value: Uint8Array): Manifest {
  const entries = Object.entries(asObject(parseJson(toText(value))));
  const members = new Map(entries.map(([name, member]) => [name.toLowerCase(), member]));
  const number = (name: string): bigint => asU64(members.get(name) ?? 0n);
  const hash = (member: unknown): string => {
    demand(/^[0-9a-f]{64}$/i.test(asText(member)), "invalid_manifest", "a hash is malformed");
    return asText(member).toLowerCase();
  };
  const totalSize = Number(number("total_size"));
  const chunkSize = Number(number("chunk_size"));
  const chunkHashes = asList(members.get("chunk_hashes")).map(hash);
  const isConsistent =
    totalSize > 0 &&
    chunkSize <= MAX_RECORD_BYTES &&
    chunkHashes.length === Number(number("chunk_count")) &&
    chunkHashes.length === Math.ceil(totalSize / chunkSize);
  demand(isConsistent, "invalid_manifest", "its sizes, chunk_count and chunk_hashes disagree");
  return {
    contentHash: hash(members.get("content_hash")),
    totalSize,
    chunkSize,
    chunkHashes,
    ttl: number("ttl"),
    expiryHeight: number("expiry_height"),
  };
}

function join(head: SignedRecord, chunks: readonly SignedRecord[]): Uint8Array {
  const manifest = parseManifest(head.value);
  const hasSameEnd = manifest.ttl === head.ttl && manifest.expiryHeight === head.expiryHeight;
  demand(hasSameEnd, "invalid_manifest", "its ttl or expiry_height differs from its record's");
  const byKey = new Map(chunks.map((chunk) => [chunk.key, chunk]));
  const values = manifest.chunkHashes.map((hash, index) => {
    const chunk = byKey.get(chunkKey(head.key, index));
    const value = chunk && isSameWrite(head, chunk) ? chunk.value : undefined;
    const length = Math.min(manifest.chunkSize, manifest.totalSize - index * manifest.chunkSize);
    const fits = value?.length === length && hashOf(value) === hash;
    demand(fits, "invalid_chunk", `chunk ${index} is not there`);
    return value;
  });
  const content = concatBytes(...values);
  const isIntact = hashOf(content) === manifest.contentHash;
  demand(isIntact, "invalid_manifest", "the content does not match its hash");
  return content;
}

function isSameWrite(first: SignedRecord, second: SignedRecord): boolean {
  const shared = ["publicKey", "seq", "issueTime", "ttl", "expiryHeight"] as const;
  return shared.every((field) => first[field] === second[field]);
}
