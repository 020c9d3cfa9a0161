// The known answers that the Rust code passes too.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { parseManifest } from "../dist/blob.js";
import { signingHash } from "../dist/fields.js";
import {
  autopayProof,
  freeLocalProof,
  nameId,
  SealkvError,
  SignedBlob,
  SignedRecord,
  Signer,
  sign,
  signDelete,
  verifyProof,
  verifyRoot,
} from "../dist/index.js";
import { parseJson, toJson } from "../dist/json.js";
import { checkKey, checkPrefix } from "../dist/keys.js";
import { signedRootFromJson } from "../dist/merkle.js";
import { recordFromFields } from "../dist/record.js";
import { tidyPublicKey } from "../dist/signer.js";

const bytes = (digits) => new Uint8Array(Buffer.from(digits, "hex"));
const hex = (raw) => Buffer.from(raw).toString("hex");
const record = (digits) => SignedRecord.decode(bytes(digits));
const read = (name) =>
  readFileSync(new URL(`../../../tests/vectors/${name}`, import.meta.url), "utf8");
const load = (name) => parseJson(read(`${name}.json`));

function each(cases, check) {
  assert.ok(cases.length > 0);
  cases.forEach(check);
}

/** The protocol's text for the error that `run` throws, or null. */
function errorOf(run) {
  const texts = {
    expired: "expired dkvs record",
    invalid_record: "invalid dkvs record",
    issued_in_future: "invalid dkvs record",
    invalid_key: "invalid dkvs key",
    invalid_namespace: "invalid dkvs namespace",
    invalid_signature: "invalid dkvs signature",
  };
  try {
    run();
    return null;
  } catch (error) {
    assert.ok(error instanceof SealkvError, error);
    return texts[error.code] ?? error.code;
  }
}

test("drafts sign, encode and hash exactly", () => {
  each(load("dkvs/records"), ({ name, fields, ...expected }) => {
    const signer = Signer.fromSecret(expected.private_key);
    const revision = { seq: fields.seq, issueTime: fields.issue_time };
    const draft = {
      key: fields.key,
      value: bytes(fields.value),
      ttl: fields.ttl,
      expiryHeight: fields.expiry_height,
      feeProof: bytes(fields.fee_proof),
    };
    const raw = {
      ...draft,
      ...revision,
      version: Number(fields.version),
      key: Buffer.from(fields.key),
      pubkey: bytes(fields.pubkey),
      flags: Number(fields.flags),
    };
    assert.equal(hex(signingHash(raw)), expected.signing_hash, name);
    assert.equal(hex(signer.signDigest(signingHash(raw))), expected.signature, name);

    const decoded = record(expected.encoded);
    assert.equal(decoded.hash, expected.record_hash, name);
    assert.equal(hex(decoded.encode()), expected.encoded, name);
    assert.ok(decoded.hasValidSignature(), name);
    assert.equal(SignedRecord.fromJson(toJson(expected.rest_json)).hash, decoded.hash, name);
    assert.equal(SignedRecord.fromJson(JSON.stringify(decoded)).hash, decoded.hash, name);

    assert.equal(
      recordFromFields({ ...raw, signature: bytes(expected.signature) }).hash,
      decoded.hash,
      name,
    );

    // A signer gives its key only in the compressed form.
    if (fields.pubkey.length > 66) {
      assert.equal(tidyPublicKey(fields.pubkey), signer.publicKey, name);
      return;
    }
    const signed = decoded.isDelete
      ? signDelete(signer, fields.key, revision)
      : sign(signer, draft, revision);
    assert.equal(hex(signed.encode()), expected.encoded, name);
  });
});

test("only strict DER with a low S verifies", () => {
  each(load("dkvs/signatures"), ({ name, encoded, record_hash, verifies, strict_low_s }) => {
    assert.equal(record(encoded).hash, record_hash, name);
    assert.equal(record(encoded).hasValidSignature(), verifies && strict_low_s, name);
  });
});

test("the codec keeps to its limits", () => {
  each(load("dkvs/encodings"), ({ name, head, fill, tail, decodes, record_hash }) => {
    const encoded = head + "61".repeat(Number(fill)) + tail;
    if (decodes) {
      assert.equal(record(encoded).hash, record_hash, name);
    } else {
      assert.throws(() => record(encoded), SealkvError, name);
    }
  });
});

test("records are judged at a time and a height", () => {
  // A client only ever receives records, so it judges a delete as a peer does.
  const cases = load("dkvs/validation").filter(
    (it) => it.remote || it.name !== "expired delete, local",
  );
  each(cases, ({ name, encoded, now, height, error }) => {
    assert.equal(
      errorOf(() => record(encoded).verify({ time: now, height })),
      error,
      name,
    );
  });
});

test("keys, prefixes and names keep to the grammar", () => {
  const { keys, prefixes, names } = load("dkvs/keys");
  each(keys, ({ key, error }) =>
    assert.equal(
      errorOf(() => checkKey(key)),
      error,
      key,
    ),
  );
  each(prefixes, ({ prefix, error }) =>
    assert.equal(
      errorOf(() => checkPrefix(prefix)),
      error,
      prefix,
    ),
  );
  each(names, ({ name, name_id }) => assert.equal(nameId(name), name_id));
});

test("selection picks the winner", () => {
  each(load("dkvs/selection"), ({ name, a, b, compare }) => {
    assert.equal(record(a).outranks(record(b)), compare > 0, name);
    assert.equal(record(b).outranks(record(a)), compare < 0, name);
  });
});

test("a secret gives its public key, account and addresses", () => {
  each(load("dkvs/addresses"), (expected) => {
    const signer = Signer.fromSecret(expected.private_key);
    assert.equal(signer.publicKey, tidyPublicKey(expected.pubkey));
    // An account is the hash of a key as a record spells it, and a signer's is compressed.
    assert.equal(signer.accountId === expected.account_id, expected.pubkey.length === 66);
    assert.equal(signer.address("mainnet"), expected.mainnet);
    assert.equal(signer.address("testnet"), expected.testnet);
  });
});

test("the fee proofs that pay are encoded exactly", () => {
  const usable = load("dkvs/fee_proofs").filter((it) => it.reencodes && it.fields_ok);
  const of = (mode) => usable.filter(({ proof }) => proof.mode === mode);
  each(of("FREE_LOCAL"), ({ encoded }) => assert.equal(hex(freeLocalProof()), encoded));
  each(of("AUTOPAY"), ({ proof, encoded }) =>
    assert.equal(hex(autopayProof(proof.pool_contract)), encoded),
  );
});

test("blobs are joined, and manifests judged", () => {
  const { blobs, manifests } = load("dkvs/manifests");
  each(blobs, ({ records, content }) => {
    const [manifest, ...chunks] = records.map(record);
    assert.equal(hex(new SignedBlob(manifest, chunks.reverse()).open()), content);
    assert.throws(() => new SignedBlob(manifest, chunks.slice(1)), { code: "invalid_chunk" });
  });
  each(manifests, ({ name, value, error }) => {
    assert.equal(errorOf(() => parseManifest(Buffer.from(value))) === null, error === null, name);
  });
});

test("an export reads back, and its winners win", () => {
  const winners = new Map();
  each(read("dkvs/records.jsonl").trim().split("\n"), (line) => {
    const next = SignedRecord.fromJson(line);
    assert.ok(next.hasValidSignature());
    if (!winners.has(next.key) || next.outranks(winners.get(next.key))) {
      winners.set(next.key, next);
    }
  });
  const found = Object.fromEntries([...winners].map(([key, { hash }]) => [key, hash]));
  assert.deepEqual(found, load("dkvs/expected").winners);
});

test("proofs lead to their roots, and to no other", () => {
  const { records, trees } = load("merkle");
  each(trees, ({ first_n, root, proofs }) => {
    const held = records.slice(0, Number(first_n)).map(record);
    each(Object.entries(proofs), ([key, path]) => {
      const proof = { path: bytes(path), record: held.find((it) => it.key === key) ?? null };
      assert.equal(verifyProof(proof, key, root), proof.record);

      const refused = (...args) =>
        assert.throws(() => verifyProof(...args), { code: "invalid_proof" });
      refused(proof, key, "00".repeat(32));
      refused(proof, "/tmp/another", root);
      refused({ ...proof, record: proof.record ? null : record(records[0]) }, key, root);
      for (let index = 0; index < proof.path.length; index++) {
        refused({ ...proof, path: proof.path.with(index, proof.path[index] ^ 1) }, key, root);
      }
    });
  });
});

test("a signed root holds only for its node, network and time", () => {
  const { signed_root: json } = load("merkle");
  const root = signedRootFromJson(json);
  assert.equal(verifyRoot(root, json.node_id), json.merkle_root);
  for (const args of [
    [root, Signer.generate().publicKey],
    [root, json.node_id, "testnet"],
    [{ ...root, time: root.time + 1n }, json.node_id],
    [null, json.node_id],
  ]) {
    assert.throws(() => verifyRoot(...args), { code: "invalid_proof" });
  }
});
