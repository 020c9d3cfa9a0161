// The protocol's primitives: little-endian integers, CompactSize lengths and SHA-256.

import { bytesToNumberLE, numberToBytesLE } from "@noble/curves/utils.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, hexToBytes, isBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { demand, refusingAs } from "./errors.js";

export const MAX_U64 = 2n ** 64n - 1n;

/** Text as UTF-8, and bytes as they are. */
export function toBytes(value: Uint8Array | string): Uint8Array {
  demand(typeof value === "string" || isBytes(value), "invalid_value", "expected text or bytes");
  return typeof value === "string" ? utf8ToBytes(value) : value;
}

export function toText(bytes: Uint8Array): string {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  return refusingAs("invalid_value", "it is not UTF-8 text", () => decoder.decode(bytes));
}

/** The SHA-256 of the joined parts, in hex. */
export function hashOf(...parts: Uint8Array[]): string {
  return bytesToHex(sha256(concatBytes(...parts)));
}

/** Reads hex as people paste it: in either case, with space around it or a leading `0x`. */
export function pastedHex(text: string, what: string): Uint8Array {
  return refusingAs("invalid_value", `expected ${what} in hex`, () =>
    hexToBytes(text.trim().replace(/^0x/i, "")),
  );
}

/** The usual spelling of a hash or an account id. */
export function tidyHash(text: string): string {
  const bytes = pastedHex(text, "a hash or an account id");
  demand(bytes.length === 32, "invalid_value", "expected 64 hex digits");
  return bytesToHex(bytes);
}

/** Checks a 64-bit field. A `number` past 2^53 has been rounded already, and is refused. */
export function toU64(value: bigint | number, name: string): bigint {
  const isWhole = typeof value === "bigint" || Number.isSafeInteger(value);
  const message = `${name} must be a whole number from 0 to 2^64 - 1, and a bigint past 2^53`;
  demand(isWhole && value >= 0 && value <= MAX_U64, "invalid_record", message);
  return BigInt(value);
}

export function littleEndian(value: bigint | number, length: number): Uint8Array {
  return numberToBytesLE(value, length);
}

/** The bytes behind their CompactSize length. No field is long enough to need five bytes for it. */
export function varbytes(bytes: Uint8Array): Uint8Array {
  const length = bytes.length < 0xfd ? [bytes.length] : [0xfd, ...littleEndian(bytes.length, 2)];
  return concatBytes(Uint8Array.from(length), bytes);
}

/** A bounds-checked cursor, through which all decoding goes. */
export class Reader {
  #unread: Uint8Array;
  readonly #code: string;

  /** Bytes that do not decode are refused with `code`. */
  constructor(bytes: Uint8Array, code: string) {
    this.#unread = bytes;
    this.#code = code;
  }

  get isEmpty(): boolean {
    return this.#unread.length === 0;
  }

  take(length: number): Uint8Array {
    demand(length <= this.#unread.length, this.#code, "the bytes end too early");
    const taken = this.#unread.subarray(0, length);
    this.#unread = this.#unread.subarray(length);
    return taken;
  }

  u64(): bigint {
    return bytesToNumberLE(this.take(8));
  }

  /** A little-endian integer of up to four bytes. */
  small(length: 1 | 2 | 4): number {
    return Number(bytesToNumberLE(this.take(length)));
  }

  /** A CompactSize in its shortest form. Every limit lies below the forms of five and nine bytes. */
  count(limit: number): number {
    const first = this.small(1);
    const count = first === 0xfd ? this.small(2) : first;
    const isShortest = first < 0xfd || (first === 0xfd && count >= 0xfd);
    demand(isShortest && count <= limit, this.#code, "a length is padded or over its limit");
    return count;
  }

  varbytes(limit: number): Uint8Array {
    return this.take(this.count(limit));
  }

  finish(): void {
    demand(this.isEmpty, this.#code, "bytes follow the last field");
  }
}
