/**
 * Keeps what `load` gave for `ms`, by the clock, since timers freeze between invocations. `stale` forces a new load.
 * A failure is not kept.
 */
export function cached<T>(ms: number, load: (stale: boolean) => Promise<T>): (stale: boolean) => Promise<T> {
  let kept: { readonly value: T; readonly until: number } | undefined;
  return async (stale) => {
    if (stale || !kept || Date.now() >= kept.until) {
      kept = undefined;
      const until = Date.now() + ms;
      kept = { value: await load(stale), until };
    }
    return kept.value;
  };
}
