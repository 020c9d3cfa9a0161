// A real node in a temporary directory, and servers on loopback.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Signer } from "../dist/index.js";

let built = process.env.SEALKV;

/** The binary that `SEALKV` names, or else the one that cargo builds from this checkout. */
function binary() {
  built ??= execFileSync("cargo", ["build", "--locked", "--quiet", "--message-format=json"], {
    cwd: new URL("../../..", import.meta.url),
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
    maxBuffer: 64 << 20,
  })
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).executable)
    .findLast(Boolean);
  return built;
}

export class Node {
  #process;

  /** Starts a node that ends with the test `t`. */
  static async start(t, { config = "", flags = [] } = {}) {
    const node = new Node();
    node.data = mkdtempSync(join(tmpdir(), "sealkv-"));
    node.flags = flags;
    writeFileSync(join(node.data, "sealkv.toml"), config);
    t.after(async () => {
      await node.kill();
      rmSync(node.data, { recursive: true });
    });
    await node.serve();
    return node;
  }

  /** After the first time, it takes the port that it had. */
  async serve() {
    const ports = ["--listen", "0", "--http", this.http ?? "0"];
    this.#process = spawn(
      binary(),
      ["--data", this.data, "--json", "serve", ...ports, ...this.flags],
      {
        stdio: ["ignore", "pipe", "inherit"],
        env: { ...process.env, SEALKV_LOG: "error" },
      },
    );
    for await (const line of createInterface(this.#process.stdout)) {
      ({ url: this.url, http: this.http, node_id: this.id } = JSON.parse(line));
      return;
    }
    throw new Error("the node did not start");
  }

  async kill() {
    if (this.#process.kill("SIGKILL")) {
      await once(this.#process, "exit");
    }
  }

  /** Runs a command on the node's directory, and returns its output. */
  run(words, input) {
    return execFileSync(binary(), ["--data", this.data, ...words], { input, maxBuffer: 8 << 20 });
  }

  /** The key with which those commands sign. */
  get writer() {
    this.run(["id"]);
    return Signer.fromSecret(readFileSync(join(this.data, "writer.key"), "utf8"));
  }
}

/** Serves `handle` until the test `t` ends, and returns the URL. */
export async function serveHttp(t, handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export async function collect(iterable, count = Number.POSITIVE_INFINITY) {
  const items = [];
  for await (const item of iterable) {
    if (items.push(item) === count) {
      break;
    }
  }
  return items;
}
