// Checking Merkle proofs and signed roots, with no node.

import { equalBytes } from "@noble/curves/utils.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, hexToBytes } from "@noble/hashes/utils.js";
import { littleEndian, pastedHex, Reader, tidyHash, toBytes, toU64 } from "./bytes.js";
import { demand } from "./errors.js";
import { asObject, asText, asU64, parseJson } from "./json.js";
import { checkKey, MAX_KEY_BYTES } from "./keys.js";
import { constantsOf, type Network } from "./network.js";
import { recordFromJson, type SignedRecord } from "./record.js";
import { isSigned, tidyPublicKey } from "./signer.js";

const VERSION = 1;
const CHECKSUM_BYTES = 4;
const MAX_STEPS = 2056;
const LEAF = 0;
const BRANCH = 1;
const EMPTY_TREE = 2;
const ROOT_DOMAIN = toBytes("sealkv:root:v1\0");

/** A claim that a key has this record, or has none. Only `verifyProof` makes it a fact. */
export interface Proof {
  /** The way from the root to a leaf, in its binary form. */
  readonly path: Uint8Array;
  readonly record: SignedRecord | null;
  /** The root as the proving node has signed it, unless that node holds only some records. */
  readonly signedRoot: SignedRoot | null;
}

/** A node's statement of its Merkle root at one time. Check it with `verifyRoot`. */
export interface SignedRoot {
  readonly merkleRoot: string;
  /** Unix milliseconds. How old a root may be is your choice. */
  readonly time: bigint;
  readonly height: bigint;
  readonly signature: Uint8Array;
}

/** Returns the root, if the node with the id `trusted` has signed it for `network`. */
export function verifyRoot(
  root: SignedRoot | null,
  trusted: string,
  network: Network = "local",
): string {
  demand(root, "invalid_proof", "there is no signed root");
  const merkleRoot = tidyHash(root.merkleRoot);
  const digest = hash(
    ROOT_DOMAIN,
    littleEndian(constantsOf(network).magic, 4),
    hexToBytes(merkleRoot),
    littleEndian(toU64(root.time, "time"), 8),
    littleEndian(toU64(root.height, "height"), 8),
  );
  const isTheirs = isSigned(digest, root.signature, hexToBytes(tidyPublicKey(trusted)));
  demand(isTheirs, "invalid_proof", "the root is not signed by this node for this network");
  return merkleRoot;
}

/** Returns the record that `key` has under a root that you trust, or null if it has none. */
export function verifyProof(proof: Proof, key: string, root: string): SignedRecord | null {
  const check = (rule: boolean, why: string): void => demand(rule, "invalid_proof", why);
  const body = proof.path.subarray(0, -CHECKSUM_BYTES);
  const checksum = sha256(body).subarray(0, CHECKSUM_BYTES);
  check(equalBytes(checksum, proof.path.subarray(-CHECKSUM_BYTES)), "its checksum is wrong");

  const reader = new Reader(body, "invalid_proof");
  const keyBytes = toBytes(checkKey(key));
  check(reader.small(1) === VERSION, "its version is not 1");
  check(equalBytes(reader.varbytes(MAX_KEY_BYTES), keyBytes), "the proof is for another key");
  const leafKey = reader.varbytes(MAX_KEY_BYTES);
  const leafHash = leafKey.length > 0 ? reader.take(32) : undefined;
  const steps = Array.from({ length: reader.count(MAX_STEPS) }, () => ({
    position: reader.small(2),
    sibling: reader.take(32),
  }));
  reader.finish();

  let subtree = leafHash
    ? hash(Uint8Array.of(LEAF), leafHash, leafKey)
    : hash(Uint8Array.of(EMPTY_TREE));
  for (const { position, sibling } of steps.reverse()) {
    const sides = bit(keyBytes, position) ? [sibling, subtree] : [subtree, sibling];
    subtree = hash(Uint8Array.of(BRANCH), littleEndian(position, 2), ...sides);
  }
  check(bytesToHex(subtree) === tidyHash(root), "the proof does not lead to this root");

  const { record } = proof;
  const shown = leafHash && equalBytes(leafKey, keyBytes) ? bytesToHex(leafHash) : undefined;
  const isShown = record
    ? record.key === key && record.hash === shown && !record.isDelete
    : shown === undefined;
  check(isShown, "the record is not the one that the proof is for");
  // The root's signer vouches for which records exist, but cannot sign for their authors.
  record?.verify({ time: record.issueTime, height: 0n });
  return record;
}

/** Reads the text that `sealkv prove` writes. */
export function parseProof(text: string): Proof {
  const members = asObject(parseJson(text.trim()));
  return proofFromJson(members, members.signed_root);
}

export function proofFromJson(json: unknown, signedRoot: unknown): Proof {
  const { proof, record } = asObject(json);
  return {
    path: pastedHex(asText(proof), "a proof"),
    record: record ? recordFromJson(record) : null,
    signedRoot: signedRoot ? signedRootFromJson(signedRoot) : null,
  };
}

export function signedRootFromJson(json: unknown): SignedRoot {
  const members = asObject(json);
  return {
    merkleRoot: tidyHash(asText(members.merkle_root)),
    time: asU64(members.time),
    height: asU64(members.height),
    signature: pastedHex(asText(members.signature), "a signature"),
  };
}

function hash(...parts: Uint8Array[]): Uint8Array {
  return sha256(concatBytes(...parts));
}

/** A key's bits count from the top of its first byte, and endless zeros follow them. */
function bit(key: Uint8Array, position: number): boolean {
  return ((key[position >> 3] ?? 0) & (0x80 >> (position % 8))) !== 0;
}
