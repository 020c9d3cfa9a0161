// The client against a node that lies, stalls or loses replies.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import {
  blobKey,
  Client,
  personalKey,
  Signer,
  sign,
  signBlob,
  signDelete,
  verifyProof,
} from "../dist/index.js";
import { collect, serveHttp } from "./rig.js";

const me = Signer.generate();
const at = (path) => personalKey(me.accountId, path);
const signed = (path, terms, issueTime) =>
  sign(me, { key: at(path), value: "true", ...terms }, { seq: 1, issueTime });
const forged = (record) => ({ ...record.toJSON(), Value: btoa("false") });
const untrusted = { kind: "untrusted", retryable: false };
const CURSOR = "0000000000000001-1-00000000";

/** A client of a node that answers each request with the members that `reply` gives. */
async function clientOf(t, reply) {
  const url = await serveHttp(t, (request, response) => {
    const members = reply(request);
    if (members) {
      response.end(JSON.stringify({ code: 0, msg: "ok", ...members }));
    } else {
      response.destroy();
    }
  });
  return new Client(url, { isLocal: false });
}

async function feedOf(t, events) {
  const url = await serveHttp(t, (_, response) => {
    response.setHeader("content-type", "text/event-stream");
    response.write(`event: ready\nid: ${CURSOR}\ndata: ""\n\n${events}`);
  });
  return new Client(url).watch(at("a"));
}

test("no read returns a record that is forged or was not asked for", async (t) => {
  for (const lie of [
    forged(signed("a")),
    signed("other"),
    signDelete(me, at("a"), { seq: 1 }),
    sign(Signer.generate(), { key: at("a"), value: "" }, { seq: 1 }),
    signed("a", {}, Date.now() + 3_600_000),
    "text",
  ]) {
    const state = { key: at("a"), record: lie, next_seq: 2 };
    const of = (members) => clientOf(t, () => members);
    await assert.rejects((await of({ data: lie })).get(at("a")), untrusted);
    await assert.rejects(collect((await of({ data: [lie] })).list(at("a"))), untrusted);
    await assert.rejects((await of({ data: state })).keyState(at("a")), untrusted);
    await assert.rejects(
      (await of({ data: { record: lie, proof: "" } })).prove(at("a")),
      untrusted,
    );
    const conflicting = await of({ code: -1, cause: "conflict", conflicts: [state] });
    await assert.rejects(conflicting.putBatch([{ record: signed("a"), expect: null }]), untrusted);
  }
});

test("a root cannot vouch for a forged record", () => {
  const hash = (...parts) => createHash("sha256").update(Buffer.concat(parts)).digest();
  const proven = (record) => {
    const [key, leaf] = [Buffer.from(record.key), Buffer.from(record.hash, "hex")];
    const named = Buffer.concat([Buffer.of(key.length), key]);
    const body = Buffer.concat([Buffer.of(1), named, named, leaf, Buffer.of(0)]);
    const path = Buffer.concat([body, hash(body).subarray(0, 4)]);
    return verifyProof({ path, record }, record.key, hash(Buffer.of(0), leaf, key).toString("hex"));
  };
  assert.equal(proven(signed("a")).text(), "true");
  const strangers = sign(Signer.generate(), { key: at("a"), value: "" }, { seq: 1 });
  assert.throws(() => proven(strangers), { code: "permission_denied" });
});

test("a write that keeps losing its key is an error", async (t) => {
  const client = await clientOf(t, () => ({ data: { key: at("a"), next_seq: 2 }, changed: false }));
  await assert.rejects(client.write(me, { key: at("a"), value: "" }), {
    code: "contended",
    retryable: true,
  });
});

test("deadlines and closing outlive a garbage collection", { timeout: 30_000 }, async (t) => {
  setFlagsFromString("--expose-gc");
  const collecting = setInterval(runInNewContext("gc"), 50);
  t.after(() => clearInterval(collecting));
  const url = await serveHttp(t, (_, response) => response.write("{"));
  await assert.rejects(new Client(url, { deadlineMs: 500 }).get(at("a")), { kind: "unreachable" });

  const feed = await feedOf(t, "");
  setTimeout(() => feed.close(), 500);
  assert.deepEqual(await collect(feed), []);
});

test("a record that has expired is absent", async (t) => {
  const expired = signed("a", { ttl: 1000 }, Date.now() - 5000);
  assert.equal(await (await clientOf(t, () => ({ data: expired }))).get(at("a")), null);
  assert.deepEqual(
    await collect((await clientOf(t, () => ({ data: [expired] }))).list(at("a"))),
    [],
  );
});

test("a listing cannot be led in a circle", async (t) => {
  const client = await clientOf(t, () => ({ data: [signed("a/1")], next: at("a/0") }));
  await assert.rejects(collect(client.list(at("a"))), untrusted);
});

test("a blob cannot be mixed from two writes", async (t) => {
  const key = blobKey(me.accountId, "b");
  const [[manifest], [, chunk]] = [1, 2].map((seq) => signBlob(me, { key, value: "x" }, { seq }));
  const client = await clientOf(t, () => ({ data: [chunk, manifest] }));
  await assert.rejects(client.readBlob(key), untrusted);
});

test("a feed's records are verified, and its lines limited", async (t) => {
  const record = signed("a");
  const change = { kind: "put", key: record.key, hash: record.hash, cursor: CURSOR, record };
  const event = (members) => `data: ${JSON.stringify({ ...change, ...members })}\r\n\r\n`;
  assert.equal((await collect(await feedOf(t, event()), 1))[0].record.hash, record.hash);
  for (const lie of [
    event({ record: forged(record) }),
    event({ kind: "delete" }),
    event({ key: at("other"), record: undefined }),
    "x".repeat(100_000),
  ]) {
    await assert.rejects(async () => collect(await feedOf(t, lie), 1), untrusted);
  }
});

test("a keep-alive moves the cursor of a quiet feed", { timeout: 30_000 }, async (t) => {
  const later = "0000000000000001-9-00000000";
  const feed = await feedOf(t, `: keep-alive\nid: ${later}\n\n`);
  const timer = setInterval(() => feed.cursor === later && feed.close(), 5);
  t.after(() => clearInterval(timer));
  assert.deepEqual(await collect(feed), []);
  assert.equal(feed.cursor, later);
});

test("an update whose reply is lost is not made twice", async (t) => {
  const conflict = { code: -1, cause: "conflict", conflicts: [] };
  for (const [second, outcome] of [
    [{ changed: false }, "stored"],
    [conflict, "unreachable"],
  ]) {
    const batches = [undefined, second];
    const client = await clientOf(t, ({ method }) =>
      method === "POST"
        ? batches.shift()
        : { data: { key: at("a"), record: signed("a"), next_seq: 2 } },
    );
    const change = t.mock.fn(() => ({ value: "" }));
    const result = await client.update(me, at("a"), change).catch((error) => error);
    assert.deepEqual([result.kind ?? "stored", change.mock.callCount()], [outcome, 1]);
  }
});

test("a node that is slow, endless, away or rude gives an error", async (t) => {
  for (const [answer, expected, deadlineMs] of [
    [(response) => response.write("{"), { kind: "unreachable", retryable: true }, 100],
    [(response) => response.writeHead(502).end("<html>"), { kind: "unreachable" }],
    [(response) => response.writeHead(502).end('{"message":"no"}'), { kind: "unreachable" }],
    [(response) => response.writeHead(429).end("<html>"), { kind: "unreachable" }],
    [(response) => response.writeHead(302, { location: "/" }).end(), { kind: "unreachable" }],
    [(response) => response.write(" ".repeat(17 << 20)), untrusted],
    [(response) => response.end("[".repeat(1 << 20)), untrusted],
    [(response) => response.end('{"code":-1,"msg":"\\u001b[2J"}'), { message: "\ufffd[2J" }],
  ]) {
    const url = await serveHttp(t, (_, response) => answer(response));
    await assert.rejects(new Client(url, { deadlineMs }).get(at("a")), expected);
  }
});
