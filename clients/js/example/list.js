// A list that all tabs of this page share, as one sealed record.

import { Client, personalKey, Signer } from "../dist/sealkv.min.js";

// Tabs of one origin share their storage, and so this key. Any script on the page can read it.
localStorage.secret ??= Signer.generate().exportSecret();
const me = Signer.fromSecret(localStorage.secret);
const key = personalKey(me.accountId, "list");
const node = new Client(new URLSearchParams(location.search).get("node") ?? "127.0.0.1:7421");

const form = document.querySelector("form");
const status = document.querySelector("[role=status]");

function report(error) {
  status.textContent = error.message;
}

function itemsOf(record) {
  return record ? record.json(me) : [];
}

/** If another tab writes at the same time, `change` runs again on what that tab wrote. */
function edit(change) {
  return node.update(me, key, (old) => ({
    value: JSON.stringify(change(itemsOf(old))),
    seal: true,
  }));
}

function rowOf(item) {
  const remove = document.createElement("button");
  remove.textContent = "Remove";
  remove.onclick = () => edit((items) => items.filter(({ id }) => id !== item.id)).catch(report);
  const row = document.createElement("li");
  row.append(item.text, remove);
  return row;
}

async function show() {
  const items = itemsOf(await node.get(key));
  document.querySelector("ul").replaceChildren(...items.map(rowOf));
  status.textContent = "Up to date";
}

form.onsubmit = (event) => {
  event.preventDefault();
  const item = { id: Math.random(), text: form.elements.text.value };
  edit((items) => [...items, item]).then(() => form.reset(), report);
};

try {
  // Watching comes before reading, so that no change falls between the two.
  const feed = await node.watch(key, { onRetry: report });
  await show();
  for await (const _update of feed) {
    await show().catch(report);
  }
} catch (error) {
  report(error);
}
