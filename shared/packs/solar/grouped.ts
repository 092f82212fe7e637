import type { KubeObject } from "../../index.ts";

/** Finds a list's objects by a key. A survey asks the same list once for each source, so it is grouped only once. */
export function groupedBy(
  keyOf: (object: KubeObject) => string | undefined,
): (list: readonly KubeObject[], key: string | undefined) => readonly KubeObject[] {
  const grouped = new WeakMap<readonly KubeObject[], Map<string | undefined, KubeObject[]>>();
  return (list, key) => {
    let groups = grouped.get(list);
    if (!groups) {
      groups = new Map();
      for (const object of list) {
        const own = keyOf(object);
        const group = groups.get(own);
        if (group) group.push(object);
        else groups.set(own, [object]);
      }
      grouped.set(list, groups);
    }
    return groups.get(key) ?? [];
  };
}
