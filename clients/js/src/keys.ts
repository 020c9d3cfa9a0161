// The grammar of keys and prefixes, and who may write a key.

import { hashOf, tidyHash, toBytes } from "./bytes.js";
import { demand } from "./errors.js";
import { asText } from "./json.js";

export const MAX_KEY_BYTES = 256;

const SEGMENT = /^[a-z0-9._-]{1,64}$/;
const MAX_CHUNK_INDEX = 2 ** 32 - 1;

/** For each namespace, what may follow it, and the same in words. */
const SHAPES = new Map<string, [RegExp, string]>([
  ["personal", [/^[0-9a-f]{64}\/.+$/, "<account id>/<path>"]],
  [
    "blob",
    [
      /^[0-9a-f]{64}\/[^/]+\/(?:manifest|chunk\/(?<index>0|[1-9]\d*))$/,
      "<account id>/<name>/manifest or .../chunk/<n>",
    ],
  ],
  ["name", [/^[^/]+$/, "<name id>"]],
  ["svc", [/^[^/]+\/.+$/, "<service>/<path>"]],
  [
    "mail",
    [/^[^/]+\/(?:msg|share\/[^/]+)\/[^/]+$/, "<mailbox>/msg/<id> or .../share/<package>/<share>"],
  ],
  ["tmp", [/^[^/]+$/, "<id>"]],
  [
    "sys",
    [/^(?:params|(?:miner|pool|checkpoint|snapshot)\/[^/]+)$/, "params or <kind of data>/<id>"],
  ],
]);

/** The key `/personal/<account>/<path>`. */
export function personalKey(account: string, path: string): string {
  return checkKey(`/personal/${tidyHash(account)}/${asText(path)}`);
}

/** The key of a blob's manifest, by which the blob is written, read and deleted. */
export function blobKey(account: string, name: string): string {
  return checkKey(`/blob/${tidyHash(account)}/${asText(name)}/manifest`);
}

/** The prefix of an account's messages. */
export function mailboxPrefix(account: string): string {
  return `/mail/${tidyHash(account)}/msg`;
}

/** The key of a message that only `sender` can write. `id` has at most 29 bytes. */
export function messageKey(mailbox: string, sender: string, id: string): string {
  return checkKey(`${mailboxPrefix(mailbox)}/s-${tidyHash(sender).slice(0, 32)}-${asText(id)}`);
}

/** The segment under which a name is stored: the name if it is a valid one, or else its hash. */
export function nameId(name: string): string {
  return SEGMENT.test(name) ? name : hashOf(toBytes(name));
}

/** Returns `key`, if it keeps to the grammar. */
export function checkKey(key: string): string {
  const { namespace, shape, rest } = split(key);
  const match = shape[0].exec(rest);
  const isValid = match && Number(match.groups?.index ?? 0) <= MAX_CHUNK_INDEX;
  demand(isValid, "invalid_key", `expected /${namespace}/${shape[1]}`);
  return key;
}

/** Returns `prefix` without a trailing slash, if it keeps to the grammar. */
export function checkPrefix(prefix: string): string {
  demand(typeof prefix === "string", "invalid_key", "a prefix is a string");
  const trimmed = prefix.replace(/\/$/, "");
  split(trimmed);
  return trimmed;
}

/** Whether `key` is `prefix` or lies below it. */
export function isUnder(key: string, prefix: string): boolean {
  return key === prefix || key.startsWith(`${prefix}/`);
}

/** Whether only a name service knows who owns `key`. */
export function isUnderName(key: string): boolean {
  return isUnder(key, "/name") || isUnder(key, "/svc");
}

/** Whether `account` may write or delete `key`, as far as the key alone decides that. */
export function maySign(key: string, account: string, isDelete: boolean): boolean {
  const [, namespace, owner, kind, id = ""] = key.split("/");
  if (namespace === "mail" && kind === "msg" && !isDelete) {
    return account.startsWith(/^s-([0-9a-f]{32})-/.exec(id)?.[1] ?? "");
  }
  const hasOwner = namespace === "personal" || namespace === "blob" || namespace === "mail";
  return !hasOwner || owner === account;
}

/** Checks the syntax that keys and prefixes share, in the protocol's order of errors. */
function split(path: string): { namespace: string; shape: [RegExp, string]; rest: string } {
  const fits = typeof path === "string" && path.length <= MAX_KEY_BYTES;
  demand(fits, "invalid_key", "a key is a string of up to 256 bytes");
  const [start, namespace, ...segments] = path.split("/");
  const isPath = start === "" && namespace && segments.length > 0 && !path.includes("//");
  demand(isPath, "invalid_key", "expected /namespace/segment, with no empty segment");
  const shape = SHAPES.get(namespace);
  demand(shape, "invalid_namespace", `expected one of ${[...SHAPES.keys()].join(", ")}`);
  demand(
    segments.every((segment) => SEGMENT.test(segment)),
    "invalid_key",
    "each segment must be 1 to 64 bytes of a-z, 0-9, '.', '_' and '-'",
  );
  return { namespace, shape, rest: segments.join("/") };
}
