// The bundle and the example in Chromium, on a page of another origin than the node's.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { launch } from "./chromium.js";
import { Node, serveHttp } from "./rig.js";

const FILES = {
  "/example/index.html": "text/html",
  "/example/list.js": "text/javascript",
  "/dist/sealkv.min.js": "text/javascript",
};

async function start(t, { isAllowed }) {
  const site = await serveHttp(t, (request, response) => {
    const [path] = request.url.split("?");
    response.writeHead(FILES[path] ? 200 : 404, { "content-type": FILES[path] ?? "text/plain" });
    response.end(FILES[path] && readFileSync(new URL(`..${path}`, import.meta.url)));
  });
  const config = isAllowed ? `[node]\ncors_origins = ["${site}"]` : "";
  const node = await Node.start(t, { config });
  const browser = await launch();
  t.after(() => browser.close());
  const context = await browser.newContext();
  const openTab = async () => {
    const tab = await context.newPage();
    await tab.goto(`${site}/example/index.html?node=${node.url}`);
    return tab;
  };
  return { node, openTab };
}

async function add(tab, text) {
  await tab.getByLabel("New item").fill(text);
  await tab.getByRole("button", { name: "Add" }).click();
}

const row = (tab, text) => tab.getByRole("listitem").filter({ hasText: text });

test("two tabs share a list that the node cannot read", async (t) => {
  const { node, openTab } = await start(t, { isAllowed: true });
  const tabs = [await openTab(), await openTab()];
  const texts = ["oat milk", "<b>bread</b>"];
  await Promise.all(tabs.map((tab, index) => add(tab, texts[index])));
  for (const tab of tabs) {
    await Promise.all(texts.map((text) => row(tab, text).waitFor()));
  }
  const stored = atob(JSON.parse(node.run(["export"])).Value);
  assert.ok(stored.startsWith("sealed\0") && !stored.includes("milk"));

  await node.kill();
  await node.serve();
  await row(tabs[0], "oat milk").getByRole("button").click();
  await row(tabs[1], "oat milk").waitFor({ state: "detached" });
  assert.equal(await tabs[1].getByRole("listitem").count(), 1);
});

test("a page lists, mails, and handles blobs, deletes and proofs", async (t) => {
  const { node, openTab } = await start(t, { isAllowed: true });
  const results = await (await openTab()).evaluate(
    async ({ url, id }) => {
      const sealkv = await import("/dist/sealkv.min.js");
      const [client, me] = [new sealkv.Client(url), sealkv.Signer.generate()];
      const key = sealkv.personalKey(me.accountId, "big");
      await client.put(sealkv.sign(me, { key, value: "" }, { seq: 2n ** 63n + 1n }));
      const listed = (await client.list(key).next()).value;
      const proof = await client.prove(key);
      const proven = sealkv.verifyProof(proof, key, sealkv.verifyRoot(proof.signedRoot, id));
      await client.delete(me, key);

      const blob = sealkv.blobKey(me.accountId, "b");
      await client.writeBlob(me, { key: blob, value: "x".repeat(200_000), seal: true });
      await client.sendMail(me, me.publicKey, "hello");
      return [
        String(listed.seq),
        proven.hash === listed.hash,
        await client.get(key),
        (await client.readBlob(blob)).open(me).length,
        (await client.readMail(me.accountId))[0].text(me),
      ];
    },
    { url: node.url, id: node.id },
  );
  assert.deepEqual(results, ["9223372036854775809", true, null, 200_000, "hello"]);
});

test("a page that the node does not list is told what to check", async (t) => {
  const { node, openTab } = await start(t, { isAllowed: false });
  const tab = await openTab();
  await tab.getByRole("status").filter({ hasText: "cors_origins" }).waitFor();
  assert.equal(node.run(["export"]).length, 0);
});
