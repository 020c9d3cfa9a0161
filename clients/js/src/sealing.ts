// Sealed values: pieces of version 2 of Nostr's NIP-44, behind a mark.

import { chacha20 } from "@noble/ciphers/chacha.js";
import { bytesToNumberBE, equalBytes, numberToBytesBE } from "@noble/curves/utils.js";
import { expand, extract } from "@noble/hashes/hkdf.js";
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, randomBytes } from "@noble/hashes/utils.js";
import { Reader, toBytes } from "./bytes.js";
import { demand } from "./errors.js";
import type { Signer } from "./signer.js";

const MARK = toBytes("sealed\0");
const VERSION = 2;
const NONCE_BYTES = 32;
const TAG_BYTES = 32;
const MAX_PIECE_BYTES = 65_535;
const NOT_OPENED = "it is sealed for another key, or damaged";

export function isSealed(value: Uint8Array): boolean {
  return equalBytes(value.subarray(0, MARK.length), MARK);
}

/** The secret that two keys share. Each derives it from its own secret and the other's public key. */
export function conversationKey(ours: Signer, theirs: string): Uint8Array {
  return extract(sha256, ours.sharedSecret(theirs), toBytes("nip44-v2"));
}

export function seal(key: Uint8Array, plain: Uint8Array): Uint8Array {
  const parts = [MARK];
  for (let start = 0; start < plain.length; start += MAX_PIECE_BYTES) {
    const piece = plain.subarray(start, start + MAX_PIECE_BYTES);
    const payload = encrypt(key, piece, randomBytes(NONCE_BYTES));
    parts.push(numberToBytesBE(payload.length, 4), payload);
  }
  return concatBytes(...parts);
}

/** Only the record's signature fixes the order and number of the pieces, so check that first. */
export function unseal(key: Uint8Array, value: Uint8Array): Uint8Array {
  const reader = new Reader(value.subarray(MARK.length), "sealed");
  const pieces: Uint8Array[] = [];
  while (!reader.isEmpty) {
    const length = Number(bytesToNumberBE(reader.take(4)));
    pieces.push(decrypt(key, reader.take(length)));
  }
  return concatBytes(...pieces);
}

/** The payload of one piece. A nonce must never be used twice. */
export function encrypt(key: Uint8Array, piece: Uint8Array, nonce: Uint8Array): Uint8Array {
  const padded = new Uint8Array(2 + paddedLength(piece.length));
  padded.set(numberToBytesBE(piece.length, 2));
  padded.set(piece, 2);
  const { cipher, tagOf } = start(key, nonce);
  const ciphertext = cipher(padded);
  return concatBytes(Uint8Array.of(VERSION), nonce, ciphertext, tagOf(ciphertext));
}

export function decrypt(key: Uint8Array, payload: Uint8Array): Uint8Array {
  const isPayload = payload[0] === VERSION && payload.length > 1 + NONCE_BYTES + TAG_BYTES;
  demand(isPayload, "sealed", NOT_OPENED);
  const { cipher, tagOf } = start(key, payload.subarray(1, 1 + NONCE_BYTES));
  const ciphertext = payload.subarray(1 + NONCE_BYTES, -TAG_BYTES);
  demand(equalBytes(tagOf(ciphertext), payload.subarray(-TAG_BYTES)), "sealed", NOT_OPENED);
  const padded = cipher(ciphertext);
  const length = Number(bytesToNumberBE(padded.subarray(0, 2)));
  demand(length > 0 && padded.length === 2 + paddedLength(length), "sealed", NOT_OPENED);
  return padded.subarray(2, 2 + length);
}

/** The size class of a piece, which is all that its payload shows of its length. */
export function paddedLength(length: number): number {
  const nextPowerOfTwo = 2 ** (32 - Math.clz32(length - 1));
  const step = Math.max(nextPowerOfTwo / 8, 32);
  return Math.ceil(length / step) * step;
}

type Transform = (bytes: Uint8Array) => Uint8Array;

/** The cipher and the tag function of the payload that has this nonce. */
function start(key: Uint8Array, nonce: Uint8Array): { cipher: Transform; tagOf: Transform } {
  const keys = expand(sha256, key, nonce, 76);
  return {
    cipher: (bytes) => chacha20(keys.subarray(0, 32), keys.subarray(32, 44), bytes),
    tagOf: (ciphertext) => hmac(sha256, keys.subarray(44), concatBytes(nonce, ciphertext)),
  };
}
