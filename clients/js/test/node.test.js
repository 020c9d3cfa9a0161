// The client against a real node, and against the Rust code behind its commands.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import {
  blobKey,
  Client,
  parseProof,
  personalKey,
  Signer,
  sign,
  signDelete,
  verifyProof,
  verifyRoot,
} from "../dist/index.js";
import { collect, Node } from "./rig.js";

async function start(t, settings) {
  const node = await Node.start(t, settings);
  const me = node.writer;
  return { node, me, client: new Client(node.url), at: (path) => personalKey(me.accountId, path) };
}

test("a record is written, replaced and deleted", async (t) => {
  const { node, me, client, at } = await start(t);
  const key = at("note");
  assert.equal(await client.get(key), null);
  const first = await client.write(me, { key, value: "one" });
  assert.equal(first.seq, 1n);
  assert.equal(String(node.run(["get", "note"])), "one");

  node.run(["put", "note", "two"]);
  assert.equal((await client.get(key)).text(), "two");
  assert.equal(await client.put(first), "unchanged");

  assert.equal((await client.delete(me, key)).isDelete, true);
  assert.deepEqual(await client.keyState(key), { key, record: null, nextSeq: 4n });
});

test("a value is dated no earlier than the one that it replaces", async (t) => {
  const { me, client, at } = await start(t);
  const key = at("note");
  const issueTime = BigInt(Date.now() + 300_000);
  await client.put(sign(me, { key, value: "early" }, { seq: 1n, issueTime }));
  const written = await client.write(me, { key, value: "written" });
  const updated = await client.update(me, key, () => ({ value: "updated", ttl: 1000 }));
  assert.deepEqual([written.issueTime, updated.issueTime], [issueTime, issueTime]);
});

test("64-bit numbers arrive whole", async (t) => {
  const { me, client, at } = await start(t);
  const seq = 2n ** 64n - 3n;
  await client.put(sign(me, { key: at("big"), value: "", expiryHeight: seq }, { seq }));
  const record = await client.write(me, { key: at("big"), value: "", ttl: 2n ** 64n - 1n });
  assert.equal(record.seq, seq + 1n);
  assert.equal((await client.get(at("big"))).hash, record.hash);
});

test("writes that overlap keep their order and their own bytes", async (t) => {
  const { me, client, at } = await start(t);
  const draft = { key: at("reading"), value: Buffer.alloc(1) };
  const writes = Array.from({ length: 12 }, (_, index) => {
    draft.value[0] = index;
    return client.write(me, draft);
  });
  const written = (await Promise.all(writes)).map((record) => [record.seq, record.value[0]]);
  assert.deepEqual(
    written,
    written.map((_, index) => [BigInt(index + 1), index]),
  );
  assert.equal((await client.get(draft.key)).value[0], 11);
});

test("a node's refusals keep their cause", async (t) => {
  const { me, client, at } = await start(t);
  await assert.rejects(client.write(Signer.generate(), { key: at("theirs"), value: "" }), {
    kind: "refused",
    code: "permission_denied",
    retryable: false,
  });
  await assert.rejects(client.write(me, { key: "/tmp/a", value: "" }), { code: "invalid_ttl" });
});

test("a node that has not synced does not say that a key is absent", async (t) => {
  const { me, client, at } = await start(t, { flags: ["--trust", Signer.generate().publicKey] });
  const notReady = { kind: "declined", code: "not_ready", retryable: true };
  await assert.rejects(client.get(at("note")), notReady);
  await assert.rejects(client.readBlob(blobKey(me.accountId, "b")), notReady);
  await assert.rejects(
    client.update(me, at("note"), () => ({ value: "" })),
    notReady,
  );
});

test("a listing runs over pages, and keeps to its prefix and range", async (t) => {
  const { me, client, at } = await start(t);
  const keys = Array.from({ length: 260 }, (_, index) => at(`a/${1000 + index}`));
  const writes = [...keys, at("a-b")].map((key) => ({
    record: sign(me, { key, value: "" }, { seq: 1 }),
    expect: null,
  }));
  assert.deepEqual(await client.putBatch(writes), { outcome: "stored" });
  const listed = async (options) =>
    (await collect(client.list(`${at("a")}/`, options))).map(({ key }) => key);
  assert.deepEqual(await listed(), keys);
  assert.deepEqual(await listed({ after: keys[4], limit: 2 }), keys.slice(5, 7));
});

test("a batch is stored whole or not at all", async (t) => {
  const { me, client, at } = await start(t);
  const old = await client.write(me, { key: at("from"), value: "10" });
  const writes = (expect) => [
    { record: signDelete(me, at("from"), { seq: 2, issueTime: old.issueTime }), expect },
    { record: sign(me, { key: at("to"), value: "10" }, old), expect: "any" },
  ];
  const { outcome, conflicts } = await client.putBatch(writes(null));
  assert.deepEqual(
    [outcome, conflicts[0].record.hash, conflicts[0].nextSeq],
    ["conflict", old.hash, 2n],
  );
  assert.equal(await client.get(at("to")), null);

  assert.deepEqual(await client.putBatch(writes(old)), { outcome: "stored" });
  assert.deepEqual(await client.putBatch(writes(old.hash)), { outcome: "unchanged" });
  assert.equal(await client.get(at("from")), null);
});

test("concurrent updates all count, even in one millisecond", async (t) => {
  const { node, me, at } = await start(t);
  const now = Date.now();
  const client = new Client(node.url, { clock: () => now });
  const increment = () =>
    client.update(me, at("count"), (old) => ({ value: String((old?.json() ?? 0) + 1) }));
  await Promise.all(Array.from({ length: 8 }, increment));
  assert.equal((await client.get(at("count"))).json(), 8);
});

test("sealed values pass between this package and the command line", async (t) => {
  const { node, me, client, at } = await start(t);
  await client.write(me, { key: at("ours"), value: "4711", seal: true });
  assert.equal(String(node.run(["get", "ours"])), "4711");
  node.run(["put", "theirs", "0815", "--seal"]);
  assert.equal((await client.get(at("theirs"))).text(me), "0815");

  const plain = { key: at("theirs"), value: "0815" };
  await assert.rejects(client.write(me, plain), { code: "would_unseal" });
  await assert.rejects(
    client.update(me, plain.key, () => plain),
    { code: "would_unseal" },
  );
  assert.equal((await client.write(me, { ...plain, seal: false })).isSealed, false);
});

test("so do blobs, plain and sealed", async (t) => {
  const { node, me, client } = await start(t);
  const key = blobKey(me.accountId, "photo");
  const [largest, several] = [randomBytes(1 << 20), randomBytes(140_000)];
  await client.writeBlob(me, { key, value: largest, ttl: 3_600_000 });
  assert.ok(node.run(["blob", "get", "photo"]).equals(largest));
  await client.writeBlob(me, { key, value: several, seal: true });
  assert.ok(node.run(["blob", "get", "photo"]).equals(several));

  node.run(["blob", "put", "photo", "-", "--seal"], several.reverse());
  const blob = await client.readBlob(key);
  assert.ok(blob.isSealed && several.equals(blob.open(me)));

  await assert.rejects(client.writeBlob(me, { key, value: "plain" }), { code: "would_unseal" });
  const tooLarge = client.writeBlob(me, { key, value: largest, seal: true });
  await assert.rejects(tooLarge, { kind: "refused", code: "invalid_manifest" });
  await client.delete(me, key);
  assert.equal(await client.readBlob(key), null);
});

test("mail is sealed, answered and deleted", async (t) => {
  const { node, me, client } = await start(t);
  const friend = Signer.generate();
  assert.equal(await client.findPublicKey(me.accountId, friend.accountId), null);
  node.run(["mail", "send", friend.publicKey, "lunch?"]);
  await client.sendMail(me, friend.publicKey, "in the open", { seal: false });
  const [question, open] = await client.readMail(friend.accountId);
  assert.deepEqual(
    [question.isSealed, question.text(friend), open.text()],
    [true, "lunch?", "in the open"],
  );

  const sender = await client.findPublicKey(question.accountId, friend.accountId);
  assert.ok((await client.sendMail(friend, sender, "at noon")).isSealed);
  assert.match(String(node.run(["mail", "list"])), /\tat noon\t/);

  await client.delete(friend, question.key);
  assert.equal((await client.readMail(friend.accountId)).length, 1);
});

test("a watch misses nothing while its node restarts", { timeout: 60_000 }, async (t) => {
  const { node, me, client, at } = await start(t);
  const retries = [];
  const feed = await client.watch(at("w"), { onRetry: (error) => retries.push(error.kind) });
  const updates = feed[Symbol.asyncIterator]();
  await client.write(me, { key: at("elsewhere"), value: "" });
  await client.write(me, { key: at("w/1"), value: "before" });
  const { value: first } = await updates.next();
  assert.equal(first.record.text(), "before");

  await node.kill();
  node.run(["put", "w/2", "meanwhile"]);
  await node.serve();
  node.run(["delete", "w/1"]);
  const summary = async (iterable) =>
    (await collect(iterable, 2)).map(({ kind, record }) => [kind, record.text()]);
  const missed = [
    ["put", "meanwhile"],
    ["delete", ""],
  ];
  assert.deepEqual(await summary(updates), missed);
  assert.deepEqual(new Set(retries), new Set(["unreachable"]));
  assert.deepEqual(await summary(await client.watch(at("w"), { cursor: first.cursor })), missed);
});

test("a foreign cursor gives a gap, and closing ends the loop", { timeout: 60_000 }, async (t) => {
  const { client } = await start(t);
  const feed = await client.watch(null, { cursor: "0000000000000001-5-00000000" });
  const kinds = [];
  for await (const { kind } of feed) {
    kinds.push(kind);
    setTimeout(() => feed.close());
  }
  assert.deepEqual(kinds, ["gap"]);
  await assert.rejects(client.watch(null, { cursor: "nonsense" }), { code: "bad_request" });
});

test("a proof shows a record or its absence under the node's signed root", async (t) => {
  const { node, me, client, at } = await start(t);
  for (const path of ["a", "b", "c"]) {
    await client.write(me, { key: at(path), value: path });
  }
  const root = verifyRoot(await client.signedRoot(), node.id);
  assert.equal(verifyProof(await client.prove(at("b")), at("b"), root).text(), "b");
  assert.equal(verifyProof(await client.prove(at("d")), at("d"), root), null);

  const saved = parseProof(`\ufeff${node.run(["prove", "c"])}\r\n`);
  assert.equal(verifyProof(saved, at("c"), verifyRoot(saved.signedRoot, node.id)).text(), "c");
});
