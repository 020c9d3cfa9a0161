// Secret keys, and the public keys, account ids and addresses that follow from them.

import { schnorr, secp256k1 } from "@noble/curves/secp256k1.js";
import { bytesToNumberBE } from "@noble/curves/utils.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import { bech32, bech32m, createBase58check } from "@scure/base";
import { hashOf, pastedHex } from "./bytes.js";
import { demand, refusingAs } from "./errors.js";
import { constantsOf, type Network } from "./network.js";

const { Point } = secp256k1;
const SIGNATURE_RULES = { prehash: false, lowS: true, format: "der" } as const;
const EXPECTED_SECRET = "expected a secret key as 32 bytes, 64 hex digits, WIF or nsec";
/** More than any key file has. It keeps a long text from the quadratic decoding of base58. */
const MAX_SECRET_CHARS = 256;

/** A secret key that signs records. Logging it, or turning it into JSON, does not show the secret. */
export class Signer {
  /** The compressed public key, in hex. Others need it to seal for this signer. */
  readonly publicKey: string;
  /** The hash of the public key, in hex, which names this signer in keys. */
  readonly accountId: string;
  readonly #secret: Uint8Array;

  private constructor(secret: Uint8Array) {
    this.#secret = secret;
    this.publicKey = bytesToHex(secp256k1.getPublicKey(secret));
    this.accountId = accountIdOf(this.publicKey);
  }

  /** Makes a new key from the system's random source. */
  static generate(): Signer {
    return new Signer(secp256k1.utils.randomSecretKey());
  }

  /** Takes 32 bytes, or text: 64 hex digits, WIF, `nsec`, or the whole of a sealkv key file. */
  static fromSecret(secret: Uint8Array | string): Signer {
    return refusingAs("invalid_value", EXPECTED_SECRET, () => {
      if (typeof secret !== "string") {
        demand(secret instanceof Uint8Array, "invalid_value", EXPECTED_SECRET);
        return new Signer(Uint8Array.from(secret));
      }
      const [first = "", publicKey, ...rest] = secret.trim().split(/\s+/);
      const signer = new Signer(parseSecret(first));
      const isWhole = !publicKey || tidyPublicKey(publicKey) === signer.publicKey;
      const damaged = "the key is damaged: its second line is not the public key of its first";
      demand(isWhole && rest.length === 0, "invalid_value", damaged);
      return signer;
    });
  }

  /** The secret in hex, for saving. */
  exportSecret(): string {
    return bytesToHex(this.#secret);
  }

  /** The taproot address by which this signer owns names and pays fees. */
  address(network: Network): string {
    // BIP 86: take the point with this x and an even y, and add the tagged hash of x times G.
    const x = hexToBytes(this.publicKey).subarray(1);
    const tweak = Point.Fn.create(bytesToNumberBE(schnorr.utils.taggedHash("TapTweak", x)));
    const output = schnorr.utils.lift_x(bytesToNumberBE(x)).add(Point.BASE.multiply(tweak));
    const program = bech32m.toWords(output.toBytes().subarray(1));
    return bech32m.encode(constantsOf(network).addressPrefix, [1, ...program]);
  }

  /** Signs a digest: RFC 6979 nonce, low S, minimal DER. */
  signDigest(digest: Uint8Array): Uint8Array {
    return secp256k1.sign(digest, this.#secret, SIGNATURE_RULES);
  }

  /** The x coordinate of the ECDH point of this key and `theirs`, from which sealing starts. */
  sharedSecret(theirs: string): Uint8Array {
    return secp256k1.getSharedSecret(this.#secret, hexToBytes(tidyPublicKey(theirs))).subarray(1);
  }
}

/** The account that a public key owns. */
export function accountIdOf(publicKey: string): string {
  return hashOf(hexToBytes(tidyPublicKey(publicKey)));
}

/** The compressed form of a public key, in hex. */
export function tidyPublicKey(text: string): string {
  return refusingAs("invalid_value", "expected a public key of 66 hex digits", () =>
    Point.fromBytes(withoutHybridTag(pastedHex(text, "a public key"))).toHex(),
  );
}

/** Whether the signature is strict DER, has a low S, and was made by that key over `digest`. */
export function isSigned(digest: Uint8Array, signature: Uint8Array, pubkey: Uint8Array): boolean {
  try {
    return secp256k1.verify(signature, digest, withoutHybridTag(pubkey), SIGNATURE_RULES);
  } catch {
    return false;
  }
}

/** The protocol also takes an uncompressed key whose tag, 6 or 7, repeats the parity of y. */
function withoutHybridTag(pubkey: Uint8Array): Uint8Array {
  const isHybrid = pubkey[0] === 6 + ((pubkey.at(-1) ?? 0) & 1);
  return isHybrid ? Uint8Array.of(4, ...pubkey.subarray(1)) : pubkey;
}

function parseSecret(text: string): Uint8Array {
  demand(text.length <= MAX_SECRET_CHARS, "invalid_value", EXPECTED_SECRET);
  if (/^(0x)?[0-9a-f]{64}$/i.test(text)) {
    return pastedHex(text, "a secret key");
  }
  if (/^nsec1/i.test(text)) {
    const { prefix, bytes } = bech32.decodeToBytes(text);
    demand(prefix === "nsec", "invalid_value", EXPECTED_SECRET);
    return bytes;
  }
  // WIF is a network's byte, the secret, and a 1 if the public key is compressed.
  const wif = bytesToHex(createBase58check(sha256).decode(text));
  return hexToBytes(/^(?:80|ef)(.{64})(?:01)?$/.exec(wif)?.[1] ?? "");
}
