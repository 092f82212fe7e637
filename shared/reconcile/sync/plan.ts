import type { Placed } from "../../config/deployment.ts";
import { beforeAbort } from "../../deadline.ts";
import { hasFinalizer, isTerminating } from "../../kube/object.ts";
import type { Cluster } from "../../policy/cluster.ts";
import { finalizerOf, targetsOf } from "../../policy/policy.ts";
import type { Sync } from "../../policy/sync.ts";
import { addFinalizer, isTarget, placedByBelay, removeFinalizers } from "../finalizers.ts";
import { type Pass, viewFor } from "../pass.ts";
import { Redactor } from "../redactor.ts";
import type { Stored } from "../write.ts";
import { planExpired, planLive } from "./live.ts";
import { controllerUid, markOf, unmark } from "./marks.ts";
import { NOTHING, type Scene, type SyncPlan } from "./scene.ts";
import { abandon, labelWrites } from "./steps.ts";
import { checkedDesired } from "./wanted.ts";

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

async function decide(pass: Pass, { policy: sync, mode }: Placed<Sync>, scene: Scene): Promise<SyncPlan> {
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

/** Decides a pass, and writes nothing. If it throws, nothing is pruned. */
export async function planSync(pass: Pass, placed: Placed<Sync>, scene: Scene): Promise<SyncPlan> {
  const { source, found } = scene;
  const redactor = new Redactor(
    source?.object,
    found.map(({ object }) => object),
  );
  try {
    const plan = await decide(pass, placed, { ...scene, reader: redactor.watch(scene.reader) });
    const events = plan.events.map((notice) => ({ ...notice, note: redactor.text(notice.note) }));
    return { ...plan, events, retry: plan.retry && redactor.text(plan.retry) };
  } catch (error) {
    throw redactor.error(error);
  }
}
