import pMap from "p-map";
import type { ClusterRecord } from "../../shared/install/record.ts";
import { ApiError } from "../../shared/kube/errors.ts";
import { groupResource, sameResource } from "../../shared/kube/resource.ts";
import type { Site } from "../../shared/reconcile/cluster-work.ts";
import { STUCK_AFTER_MS } from "../../shared/reconcile/pass.ts";
import { keyOf } from "../../shared/reconcile/write.ts";
import { belaysFinalizers } from "../inspect/release.ts";
import { everyResource, listable, objectWords } from "../inspect/resources.ts";
import { type Outcome, some } from "./finding.ts";

/** Reads the metadata of the whole cluster, since a stranded finalizer is by nature where no policy looks. */
export async function checkHeld({ client, now }: Site, record: ClusterRecord | undefined): Promise<Outcome> {
  const stranded: string[] = [];
  const stuck: string[] = [];
  const unread: string[] = [];
  let waiting = 0;

  async function scan({ resource }: { resource: string }): Promise<void> {
    const recorded = record?.policies.filter(
      ({ resources, finalizer }) => finalizer && resources.some((other) => sameResource(other, resource)),
    );
    for await (const { items } of client.pages(resource, { metadataOnly: true })) {
      for (const object of items) {
        const finalizers = belaysFinalizers({ resource, object }, record);
        if (finalizers.length === 0) continue;
        const words = objectWords(keyOf({ resource, object }));
        const waitedMs = now().getTime() - Date.parse(object.metadata.deletionTimestamp ?? "");
        if (finalizers.some((one) => !recorded?.some(({ finalizer }) => finalizer === one))) stranded.push(words);
        else if (waitedMs > STUCK_AFTER_MS) stuck.push(words);
        else if (!Number.isNaN(waitedMs)) waiting++;
      }
    }
  }
  const tolerant = (served: { resource: string }): Promise<unknown> =>
    scan(served).catch((error: unknown) =>
      error instanceof ApiError ? unread.push(groupResource(served.resource)) : Promise.reject(error),
    );
  await pMap(listable(await everyResource(client)), tolerant, { concurrency: 8 });

  if (stranded.length + stuck.length > 0) {
    const parts = [
      stranded.length > 0 && `stranded, with a finalizer of no recorded policy: ${some(stranded.sort())}`,
      stuck.length > 0 && `held for over an hour: ${some(stuck.sort())}`,
    ];
    const fix = `belay why ${stuck[0] ?? stranded[0]}; once one is deleted, \`belay release\` lifts the finalizer`;
    return { status: "fail", message: parts.filter(Boolean).join("; "), fix };
  }
  if (unread.length > 0)
    return { status: "warn", message: `could not list ${some(unread)}`, fix: "run as someone who may list them" };
  return { status: "ok", message: `none is stuck or stranded; ${waiting} waiting` };
}
