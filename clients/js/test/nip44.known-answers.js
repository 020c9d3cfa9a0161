// The vectors that NIP-44 publishes, which are not copied into this repository. `npm test` leaves
// this out. Run it with the file's path: NIP44_VECTORS=FILE node --test test/nip44.known-answers.js

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { SealkvError, Signer } from "../dist/index.js";
import { conversationKey, decrypt, encrypt, paddedLength } from "../dist/sealing.js";

const { valid, invalid } = JSON.parse(readFileSync(process.env.NIP44_VECTORS, "utf8")).v2;
const bytes = (digits) => Buffer.from(digits, "hex");
const spelled = (raw, encoding) => Buffer.from(raw).toString(encoding);
const keyOf = ({ sec1, pub2 }) => conversationKey(Signer.fromSecret(sec1), `02${pub2}`);

test("conversation keys", () => {
  for (const known of valid.get_conversation_key) {
    assert.equal(spelled(keyOf(known), "hex"), known.conversation_key);
  }
  for (const known of invalid.get_conversation_key) {
    assert.throws(() => keyOf(known), SealkvError, known.note);
  }
});

test("padding", () => {
  for (const [length, padded] of valid.calc_padded_len) {
    assert.equal(paddedLength(length), padded);
  }
});

test("payloads", () => {
  for (const { conversation_key, nonce, plaintext, payload } of valid.encrypt_decrypt) {
    const made = encrypt(bytes(conversation_key), Buffer.from(plaintext), bytes(nonce));
    assert.equal(spelled(made, "base64"), payload);
    assert.equal(spelled(decrypt(bytes(conversation_key), made), "utf8"), plaintext);
  }
  for (const known of valid.encrypt_decrypt_long_msg) {
    const plain = Buffer.from(known.pattern.repeat(known.repeat));
    const made = encrypt(bytes(known.conversation_key), plain, bytes(known.nonce));
    const digest = createHash("sha256").update(spelled(made, "base64")).digest("hex");
    assert.equal(digest, known.payload_sha256);
  }
  for (const { conversation_key, payload, note } of invalid.decrypt) {
    const damaged = Buffer.from(payload, "base64");
    assert.throws(() => decrypt(bytes(conversation_key), damaged), SealkvError, note);
  }
});
