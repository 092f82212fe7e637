import type { RecordedPolicy } from "../install/record.ts";
import type { KubeObject } from "../kube/object.ts";
import { MARKS } from "../policy/ownership.ts";
import { placedByBelay, removeFinalizers } from "./finalizers.ts";
import { eachOf, type Pass, perform, untilSettled } from "./pass.ts";
import { markOf, unmark } from "./sync/marks.ts";
import { prune } from "./sync/steps.ts";
import type { Stored, Write } from "./write.ts";

/** Performs the writes that `decide` gives for an object, reading it anew after a lost race. */
function settle(pass: Pass, { resource, object: listed }: Stored, decide: (stored: Stored) => Write[]): Promise<void> {
  let known: KubeObject | undefined = listed;
  return untilSettled(async () => {
    let object = known ?? (await pass.client.get(resource, listed.metadata.name, listed.metadata.namespace));
    known = undefined;
    for (const write of object ? decide({ resource, object }) : []) {
      object = (await perform(pass, write.verb === "create" || !object ? write : { ...write, object })) ?? object;
    }
    return "done";
  });
}

/** Removes a recorded policy's finalizer from one resource, wherever Belay placed it. */
export async function takeBackFinalizer(
  pass: Pass,
  policy: RecordedPolicy,
  resource: string,
  why: string,
): Promise<void> {
  const { finalizer } = policy;
  if (finalizer === undefined) return;
  const placed = (object: KubeObject): boolean => placedByBelay(object, finalizer, policy.mode === "enforce");
  const held: Stored[] = [];
  for await (const { items } of pass.client.pages(resource, { metadataOnly: true })) {
    for (const object of items) if (placed(object)) held.push({ resource, object });
  }
  await eachOf(pass, held, (listed) =>
    settle({ ...pass, policy: policy.name }, listed, (stored) =>
      placed(stored.object) ? [removeFinalizers(stored, [finalizer], why)] : [],
    ),
  );
}

export type Fate = "delete" | "unmark" | "leave";

/** Deals with each marked object of one resource. Gives how many a finalizer still keeps after their deletion. */
export async function takeBackObjects(
  pass: Pass,
  resource: string,
  fateOf: (object: KubeObject) => Fate,
  why: string,
): Promise<number> {
  const selector = { matchExpressions: [{ key: MARKS.policy, operator: "Exists" as const }] };
  const fate = (object: KubeObject): Fate => (markOf(object, "policy") === undefined ? "leave" : fateOf(object));
  const doomed: Stored[] = [];
  for await (const { items } of pass.client.pages(resource, { selector })) {
    for (const object of items) if (fate(object) !== "leave") doomed.push({ resource, object });
  }
  await eachOf(pass, doomed, (listed) =>
    settle({ ...pass, policy: markOf(listed.object, "policy") ?? pass.policy }, listed, (stored) => {
      const writes = { delete: () => prune(stored, why), unmark: () => [unmark(stored, why)], leave: () => [] };
      return writes[fate(stored.object)]();
    }),
  );
  return doomed.filter(({ object }) => fate(object) === "delete" && object.metadata.finalizers?.length).length;
}
