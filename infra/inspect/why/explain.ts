import pMap from "p-map";
import type { ClusterRecord } from "../../../shared/install/record.ts";
import { isTerminating } from "../../../shared/kube/object.ts";
import { NAMESPACES } from "../../../shared/kube/resource.ts";
import { freshReader } from "../../../shared/kube/view.ts";
import type { Site } from "../../../shared/reconcile/cluster-work.ts";
import { describeKey } from "../../../shared/reconcile/pass.ts";
import { keyOf, type Stored } from "../../../shared/reconcile/write.ts";
import type { Served } from "../resources.ts";
import { contentsCause } from "./contents.ts";
import { finalizerCause } from "./finalizers.ts";
import type { Cause, Inquiry } from "./inquiry.ts";

export interface Explanation {
  readonly tree: Cause;
  readonly next: readonly string[];
}

const DEPTH = 8;

/** What keeps an object, as a tree, and what to do about it. It writes nothing. */
export async function explain(
  site: Site,
  served: Served,
  record: ClusterRecord | undefined,
  root: Stored,
): Promise<Explanation> {
  const reader = freshReader(site.client);
  const advice = new Set<string>();
  const releases = new Set<string>();
  const explained = new Set<string>();

  async function objectCause(stored: Stored, path: readonly string[], why?: string, follow = true): Promise<Cause> {
    const { uid, deletionTimestamp, finalizers = [] } = stored.object.metadata;
    const object = keyOf(stored);
    const state = deletionTimestamp ? `terminating since ${deletionTimestamp}` : "not deleted";
    const text = `${describeKey(object)}${why ? ` ${why}` : ""} (${state})`;
    if (follow && path.includes(uid)) {
      advice.add("These objects wait on each other, and will not go by themselves: release one of them");
      return {
        type: "deadlock",
        text: `deadlock: ${describeKey(object)} is itself waiting, above`,
        object,
        causes: [],
      };
    }
    if (!follow || explained.has(uid) || path.length >= DEPTH) return { type: "object", text, object, causes: [] };
    explained.add(uid);
    const descend: Inquiry["descend"] = (next, ...rest) => objectCause(next, [...path, uid], ...rest);
    const inquiry = { site, served, record, reader, advice, releases, descend };
    const causes = await pMap(finalizers, (finalizer) => finalizerCause(inquiry, stored, finalizer), {
      concurrency: 1,
    });
    if (stored.resource === NAMESPACES) causes.push(...(await contentsCause(inquiry, stored)));
    return { type: "object", text, object, causes };
  }

  const tree = await objectCause(root, []);
  const next = [
    ...advice,
    ...[...releases].map((words) => `To skip Belay's wait and its cleanup: belay release ${words} --reason '…'`),
  ];
  if (!isTerminating(root.object))
    next.unshift(
      `It has not been deleted. If it were, ${tree.causes.length > 0 ? "it would wait on the above" : "nothing would keep it"}`,
    );
  return { tree, next: next.length > 0 ? next : ["Wait: nothing holds it but Kubernetes' own clean-up"] };
}
