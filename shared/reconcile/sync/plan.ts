import type { Placed } from "../../config/deployment.ts";
import { beforeAbort } from "../../deadline.ts";
import { hasFinalizer, isTerminating, type KubeObject, type NamedManifest } from "../../kube/object.ts";
import { NAMESPACES, sameResource } from "../../kube/resource.ts";
import type { Reader } from "../../kube/view.ts";
import { messageOf } from "../../mistake.ts";
import type { Cluster } from "../../policy/cluster.ts";
import { finalizerOf, targetsOf } from "../../policy/policy.ts";
import type { Desired, LabelChange, Notice, Sync } from "../../policy/sync.ts";
import { addFinalizer, isTarget, placedByBelay, removeFinalizers } from "../finalizers.ts";
import { type Pass, viewFor } from "../pass.ts";
import type { Stored, Write } from "../write.ts";
import { immutableDrift, satisfies } from "./drift.ts";
import { markOf, unmark } from "./marks.ts";
import { correct, prune, type Step } from "./steps.ts";
import { checkedDesired, identityOf, type Wanted, wantedObjects } from "./wanted.ts";

/** What a pass has read. */
export interface Scene {
  /** Everything marked with this source's name, and for `dependents` whatever it controls. */
  readonly found: readonly Stored[];
  /** The unmarked objects that `leftovers` selects, for whichever source. */
  readonly candidates?: readonly Stored[];
  /** Undefined where it is gone, or the sync has none. */
  readonly source?: Stored;
  readonly scope?: string;
  readonly reader: Reader;
}

export interface SyncPlan {
  /** A change to the source's finalizer. Where there is one, nothing else is done before reading again. */
  readonly first?: Write;
  /** Corrections and prunes. They come before creates, so that a deadline never leaves access in place. */
  readonly steps: readonly Step[];
  readonly labels: readonly Write[];
  readonly missing: readonly Wanted[];
  /** Names under which an object that could be adopted is to be deleted. */
  readonly absent: readonly Wanted[];
  /** Wanted objects whose name a terminating one still has. */
  readonly blocked: readonly Stored[];
  readonly status?: Write;
  readonly events: readonly Notice[];
  readonly retry?: string;
  /** Set where the source is on its way out: what its finalizer still waits on. */
  readonly leaving?: readonly Stored[];
}

export function isIdle(plan: SyncPlan): boolean {
  const { first, steps, labels, missing, absent, blocked, status, events, retry, leaving = [] } = plan;
  return (
    !first &&
    !status &&
    !retry &&
    [steps, labels, missing, absent, blocked, events, leaving].every(({ length }) => length === 0)
  );
}

const NOTHING: SyncPlan = { steps: [], labels: [], missing: [], absent: [], blocked: [], events: [] };

export function controllerUid({ metadata }: KubeObject): string | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.uid;
}

function labelWrites(changes: readonly LabelChange[] = [], sync: Sync, scope: string | undefined): Write[] {
  return changes.flatMap(({ resource, object, set }): Write[] => {
    if (!sync.labels?.some((declared) => sameResource(declared, resource))) {
      throw new Error(`the sync labels ${resource} without declaring it: add it to \`labels\``);
    }
    const { name, namespace, labels } = object.metadata;
    const outside = scope !== undefined && scope !== (sameResource(resource, NAMESPACES) ? name : namespace);
    if (outside || satisfies(labels, set)) return [];
    const why = Object.entries(set).map(([key, value]) => (value === null ? `clear ${key}` : `set ${key}=${value}`));
    return [{ verb: "label", resource, object, patch: { metadata: { labels: set } }, why: why.join(", ") }];
  });
}

/** The steps for objects that no live source wants. `--cascade=orphan` took the reference off those to be left. */
function abandon(sync: Sync, objects: readonly Stored[], why: string, takesBack = false): Step[] {
  const dependents = sync.source !== undefined && sync.dependents;
  return objects
    .map((one) => {
      const marked = markOf(one.object, "sourceUid");
      const orphaned = dependents && marked !== undefined && controllerUid(one.object) !== marked;
      return { writes: orphaned ? [unmark(one, "it was orphaned")] : prune(one, why, takesBack) };
    })
    .filter(({ writes }) => writes.length > 0);
}

function leftoversOf(sync: Sync, { source, candidates = [] }: Scene): Stored[] {
  if (sync.source === undefined || !sync.leftovers || !source) return [];
  const objects = candidates.map(({ object }) => object);
  const left = new Set(sync.leftovers.of(source.object, objects).map(({ metadata }) => metadata.uid));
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
async function planExpired(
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

async function planLive(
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

async function planLeaving(
  pass: Pass,
  sync: Sync,
  scene: Scene,
  source: Stored,
  controlled: readonly Stored[],
  cluster: Cluster,
): Promise<SyncPlan> {
  const finalizer = finalizerOf(sync);
  const { object } = source;
  const matched = await isSource(sync, source, cluster);
  // What is no source of this sync may be another controller's, and so may its dependents.
  const owned = matched ? controlled : controlled.filter((one) => markOf(one.object, "policy") !== undefined);
  const holding =
    finalizer !== undefined && (matched ? hasFinalizer(object, finalizer) : placedByBelay(object, finalizer, false));
  if (sync.source === undefined || (!holding && owned.length === 0)) return NOTHING;
  // The garbage collector is still taking the references off.
  if (sync.dependents && hasFinalizer(object, "orphan")) return NOTHING;
  const parting = await beforeAbort(sync.leaving?.(object, cluster), pass.client.signal);
  const labels = labelWrites(checkedDesired(parting ?? {}).labels, sync, scene.scope);
  const why = isTerminating(object) ? "its source is being deleted" : "its source no longer matches";
  const spared = !isTerminating(object) && sync.whenUnmatched === "keep";
  const steps = spared ? owned.map((one) => ({ writes: [unmark(one, why)] })) : abandon(sync, owned, why);
  const finished = holding && owned.length === 0 && labels.length === 0 && scene.scope === undefined;
  const first = finished ? removeFinalizers(source, [finalizer], "all that it owned is gone") : undefined;
  return { ...NOTHING, first, steps, labels, leaving: holding ? owned : undefined };
}

async function isSource(sync: Sync, source: Stored, cluster: Cluster): Promise<boolean> {
  if (sync.source === undefined) return false;
  return (await isTarget(targetsOf(sync), source, cluster)) && (sync.when?.(source.object) ?? true);
}

/** Decides a pass, and writes nothing. If it throws, nothing is pruned. */
export async function planSync(pass: Pass, { policy: sync, mode }: Placed<Sync>, scene: Scene): Promise<SyncPlan> {
  const { source, found } = scene;
  const finalizer = finalizerOf(sync);
  if (mode === "warn" && source && finalizer && placedByBelay(source.object, finalizer, false)) {
    return {
      ...NOTHING,
      first: { ...removeFinalizers(source, [finalizer], "the sync is in warn mode"), takesBack: true },
    };
  }
  const uid = source?.object.metadata.uid;
  const isOwned = ({ object }: Stored): boolean =>
    (markOf(object, "sourceUid") ?? (source && controllerUid(object))) === uid;
  const owned = sync.source === undefined || source ? found.filter(isOwned) : [];
  const strays = abandon(
    sync,
    sync.source === undefined || source ? found.filter((one) => !isOwned(one)) : found,
    "its source is gone",
  );
  const cluster = viewFor(pass, sync, scene.reader, scene.scope);
  let plan = NOTHING;
  if (source && (isTerminating(source.object) || !(await isSource(sync, source, cluster)))) {
    plan = await planLeaving(pass, sync, scene, source, owned, cluster);
  } else if (sync.expires !== undefined && pass.now.getTime() >= Date.parse(sync.expires)) {
    plan = await planExpired(pass, sync, scene, owned, cluster);
  } else if (source || sync.source === undefined) {
    const first =
      source && finalizer && !hasFinalizer(source.object, finalizer) ? addFinalizer(source, finalizer) : undefined;
    plan = { ...(await planLive(pass, sync, scene, owned, cluster)), first };
  }
  return { ...plan, steps: [...strays, ...plan.steps] };
}
