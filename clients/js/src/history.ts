// What a signer must know of a key, and the revision that follows from it.

import { MAX_U64 } from "./bytes.js";
import type { KeyState } from "./checks.js";
import { isUnderName } from "./keys.js";
import { MAX_CLOCK_SKEW_MS, type SignedRecord } from "./record.js";
import type { Signer } from "./signer.js";

export interface KeyHistory extends KeyState {
  /** The active record, or else one that has expired and that the node still keeps. */
  readonly retained: SignedRecord | null;
  /** The time by which to date a write. */
  readonly now: bigint;
  readonly isClockInDoubt: boolean;
}

export function nextSeq(history: KeyHistory, signer: Signer, attempt: number): bigint {
  // A name's former owner may have left a seq with little room above it. The new owner wins with
  // any seq, and so tries 1 first.
  const startsAnew = attempt === 1 && isRivals(history, signer) && history.nextSeq > MAX_U64 / 2n;
  return startsAnew ? 1n : history.nextSeq;
}

/**
 * The issue time for a new value. Once expired, it keeps out only what was issued no later, so it
 * follows the date of the signer's last record, unless nodes would refuse that as too far ahead.
 */
export function revisionTime(history: KeyHistory, signer: Signer): bigint {
  const { record, now } = history;
  const last = record && isOwn(history, signer) ? record.issueTime : now;
  return last > now && last <= now + MAX_CLOCK_SKEW_MS ? last : now;
}

/**
 * The issue time for a delete. Following its target's date lets the delete cover it, but nodes
 * refuse one that is far ahead of a clock that is right.
 */
export function deleteTime(history: KeyHistory, signer: Signer): bigint {
  const { record, now, isClockInDoubt } = history;
  // Under a name, another signer's record of the very same time could be a new start.
  const wanted = record ? record.issueTime + (isRivals(history, signer) ? 1n : 0n) : now;
  const latest = isClockInDoubt ? MAX_U64 : now + MAX_CLOCK_SKEW_MS;
  if (wanted < now) {
    return now;
  }
  return wanted < latest ? wanted : latest;
}

/** Whether the signer may just have read a sealed value under this key. */
export function holdsSealed(history: KeyHistory, signer: Signer): boolean {
  const readable = history.record ?? (isOwn(history, signer) ? history.retained : null);
  return readable?.isSealed ?? false;
}

function isOwn(history: KeyHistory, signer: Signer): boolean {
  return history.retained?.accountId === signer.accountId;
}

/** Whether the key lies under a name, and the signer is not known to have written it last. */
function isRivals(history: KeyHistory, signer: Signer): boolean {
  return isUnderName(history.key) && !isOwn(history, signer);
}
