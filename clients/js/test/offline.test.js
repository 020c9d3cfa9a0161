// Keys, drafts and the bundle, with no node.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inspect } from "node:util";
import { gzipSync } from "node:zlib";
import { bech32, createBase58check } from "@scure/base";
import {
  blobKey,
  Client,
  MAX_SEALED_VALUE_BYTES,
  personalKey,
  SignedRecord,
  Signer,
  sign,
  signBlob,
} from "../dist/index.js";

const me = Signer.generate();
const key = personalKey(me.accountId, "note");

test("the bundle stays under 40 KiB, minified and gzipped", (t) => {
  const size = gzipSync(readFileSync(new URL("../dist/sealkv.min.js", import.meta.url))).length;
  t.diagnostic(`${size} bytes`);
  assert.ok(size < 40 << 10);
});

test("a secret is read as people save it", () => {
  const secret = me.exportSecret();
  const raw = Buffer.from(secret, "hex");
  const base58check = createBase58check((bytes) => createHash("sha256").update(bytes).digest());
  for (const saved of [
    raw,
    ` 0x${secret.toUpperCase()}\n`,
    `\ufeff${secret}\r\n${me.publicKey}\r\n\r\n`,
    base58check.encode(Uint8Array.of(0x80, ...raw, 1)),
    base58check.encode(Uint8Array.of(0xef, ...raw)),
    bech32.encodeFromBytes("nsec", raw),
  ]) {
    assert.equal(Signer.fromSecret(saved).publicKey, me.publicKey);
  }
  const damaged = `${secret}\n${Signer.generate().publicKey}`;
  for (const bad of [damaged, secret.slice(1), "00".repeat(32), "", "1".repeat(1e6), undefined]) {
    assert.throws(
      () => Signer.fromSecret(bad),
      (error) => error.kind === "refused" && !error.message.includes(secret.slice(1)),
    );
  }
});

test("a signer does not show its secret", () => {
  for (const shown of [JSON.stringify(me), inspect(me, { showHidden: true })]) {
    assert.ok(shown.includes(me.publicKey) && !shown.includes(me.exportSecret()));
  }
});

test("a slip in asking for a seal publishes nothing", () => {
  for (const slip of [
    { sealed: true },
    { seal: null },
    { seal: undefined },
    { seal: "" },
    { seal: me.accountId },
  ]) {
    assert.throws(() => sign(me, { key, value: "secret", ...slip }, { seq: 1 }), {
      code: "invalid_value",
    });
  }
});

test("a missing part of a key is refused", () => {
  for (const keyOf of [personalKey, blobKey]) {
    assert.throws(() => keyOf(me.accountId, undefined), { kind: "refused" });
  }
});

test("a sealed value opens for its signer and its reader alone", () => {
  const [reader, stranger] = [Signer.generate(), Signer.generate()];
  for (const value of ["", "\ufeffgrüße", "x".repeat(MAX_SEALED_VALUE_BYTES)]) {
    const record = sign(me, { key, value, seal: reader.publicKey }, { seq: 1 });
    assert.ok(record.isSealed);
    assert.equal(record.text(reader), value);
    assert.equal(record.text(me, reader.publicKey), value);
    assert.throws(() => record.open(), { code: "sealed" });
    if (value) {
      assert.throws(() => record.open(stranger), { code: "sealed" });
    }
  }
});

test("what is too large is refused", () => {
  const refused = (run) => assert.throws(run, { code: "too_large" });
  const draft = (size, seal = false) => ({ key, value: new Uint8Array(size), seal });
  refused(() => sign(me, draft(MAX_SEALED_VALUE_BYTES + 1, true), { seq: 1 }));
  refused(() => sign(me, draft(16_300), { seq: 1 }));
  refused(() => sign(me, draft(1 << 20), { seq: 1 }));
  refused(() => signBlob(me, { ...draft(4 << 20), key: blobKey(me.accountId, "b") }, { seq: 1 }));
});

test("a number that has been rounded is refused", () => {
  for (const seq of [2 ** 53, 1.5, -1, 2n ** 64n, "1", undefined]) {
    assert.throws(() => sign(me, { key, value: "" }, { seq }), { code: "invalid_record" });
  }
});

test("a record cannot be changed after it was verified", () => {
  const encoded = Buffer.from(sign(me, { key, value: "kept" }, { seq: 1 }).encode());
  const record = SignedRecord.decode(encoded);
  record.verify();
  encoded.fill(0);
  record.value.fill(0);
  assert.equal(record.text(), "kept");
  assert.throws(() => Object.assign(record, { seq: 2n }), TypeError);
});

test("a node's URL is read as people type it", () => {
  for (const [typed, url] of [
    ["7421", "http://127.0.0.1:7421"],
    [" LOCALHOST:7421/ ", "http://localhost:7421"],
    ["https://node.example/testnet/", "https://node.example/testnet"],
  ]) {
    assert.equal(new Client(typed).connection.url, url);
  }
  for (const bad of ["", "ftp://node.example", "http://node.example/?a", undefined]) {
    assert.throws(() => new Client(bad), { kind: "refused" });
  }
});
