/**
 * Waits for between half of `longestMs` and all of it, or until `signal` is aborted. The span is
 * random, or clients that have met once would keep meeting.
 */
export function pause(longestMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : (longestMs * (1 + Math.random())) / 2);
    signal?.addEventListener("abort", end);
  });
}
