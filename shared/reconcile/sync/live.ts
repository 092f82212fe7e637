import { beforeAbort } from "../../deadline.ts";
import type { NamedManifest } from "../../kube/object.ts";
import { messageOf } from "../../mistake.ts";
import type { Cluster } from "../../policy/cluster.ts";
import type { Desired, Sync } from "../../policy/sync.ts";
import type { Pass } from "../pass.ts";
import { withErrorsRedacted } from "../redactor.ts";
import type { Stored } from "../write.ts";
import { immutableDrift, satisfies } from "./drift.ts";
import { markOf } from "./marks.ts";
import { NOTHING, type Scene, type SyncPlan } from "./scene.ts";
import { abandon, correct, labelWrites, prune, type Step } from "./steps.ts";
import { checkedDesired, identityOf, type Wanted, wantedObjects } from "./wanted.ts";

function leftoversOf(sync: Sync, { source, candidates = [] }: Scene): Stored[] {
  if (sync.source === undefined || !sync.leftovers || !source) return [];
  const objects = candidates.map(({ object }) => object);
  const { leftovers } = sync;
  const chosen = withErrorsRedacted(objects, () => leftovers.of(source.object, objects));
  const left = new Set(chosen.map(({ metadata }) => metadata.uid));
  return candidates.filter(({ object }) => left.has(object.metadata.uid));
}

async function ask(
  pass: Pass,
  sync: Sync,
  { source }: Scene,
  owned: readonly Stored[],
  cluster: Cluster,
): Promise<Desired> {
  const objects = owned.map(({ object }) => object);
  const answer =
    sync.source === undefined
      ? sync.desired(undefined, objects, cluster)
      : source && sync.desired(source.object, objects, cluster);
  const desired: Desired | undefined = await beforeAbort(answer, pass.client.signal);
  if (!desired) throw new Error("the sync's `desired` returned nothing");
  return checkedDesired(desired);
}

function inScope(
  pass: Pass,
  sync: Sync,
  { source, scope }: Scene,
  objects: readonly NamedManifest[] = [],
): Promise<Map<string, Wanted>> {
  const covered = objects.filter(({ metadata }) => scope === undefined || metadata.namespace === scope);
  return wantedObjects(pass.client, sync, source?.object, covered);
}

/** What it would have adopted ends too. Its own objects go even if that cannot be found out. */
export async function planExpired(
  pass: Pass,
  sync: Sync,
  scene: Scene,
  owned: readonly Stored[],
  cluster: Cluster,
): Promise<SyncPlan> {
  const marked = owned.filter(({ object }) => markOf(object, "policy") !== undefined);
  const steps = abandon(sync, marked, `it expired at ${sync.expires}`, true);
  if (!sync.adopts) return { ...NOTHING, steps };
  try {
    const { objects = [], absent = [] } = await ask(pass, sync, scene, owned, cluster);
    return { ...NOTHING, steps, absent: [...(await inScope(pass, sync, scene, [...objects, ...absent])).values()] };
  } catch (error) {
    return { ...NOTHING, steps, retry: messageOf(error) };
  }
}

export async function planLive(
  pass: Pass,
  sync: Sync,
  scene: Scene,
  owned: readonly Stored[],
  cluster: Cluster,
): Promise<SyncPlan> {
  const { source, scope } = scene;
  const {
    objects,
    absent,
    keep = [],
    labels,
    status,
    events = [],
    retry,
  } = await ask(pass, sync, scene, owned, cluster);
  const wanted = await inScope(pass, sync, scene, objects);
  const kept = new Set(keep.map(({ metadata }) => metadata.uid));
  const steps: Step[] = leftoversOf(sync, scene)
    .filter((one) => !wanted.has(identityOf(one)) && !kept.has(one.object.metadata.uid))
    .map((one) => ({ writes: prune(one, "an earlier controller left it, and it is not declared") }))
    .filter(({ writes }) => writes.length > 0);
  const blocked: Stored[] = [];
  for (const actual of owned) {
    const target = wanted.get(identityOf(actual));
    wanted.delete(identityOf(actual));
    if (kept.has(actual.object.metadata.uid) && !target) continue;
    const step = target ? correct(sync, actual, target) : { writes: prune(actual, "it is no longer declared") };
    if (step.writes.length > 0) steps.push(step);
    else if (target && immutableDrift(actual.resource, actual.object, target.object, sync.immutable))
      blocked.push(actual);
  }
  if (status && !(sync.source !== undefined && sync.writesStatus))
    throw new Error("the sync returns a status without `writesStatus`");
  const writesStatus = source && status && scope === undefined && !satisfies(source.object.status, status);
  return {
    steps,
    labels: labelWrites(labels, sync, scope),
    missing: [...wanted.values()],
    absent: sync.adopts ? [...(await inScope(pass, sync, scene, absent)).values()] : [],
    blocked,
    status: writesStatus ? { verb: "status", ...source, patch: { status }, why: "it has changed" } : undefined,
    events,
    retry,
  };
}
