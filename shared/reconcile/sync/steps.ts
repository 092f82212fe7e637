import { isTerminating } from "../../kube/object.ts";
import { NAMESPACES, sameResource } from "../../kube/resource.ts";
import type { LabelChange, Sync } from "../../policy/sync.ts";
import { isBinding, type Stored, subjectsOf, type Write } from "../write.ts";
import { driftOf, immutableDrift, satisfies, withoutNulls } from "./drift.ts";
import { controllerUid, markOf, unmark } from "./marks.ts";
import type { Wanted } from "./wanted.ts";

/** Writes to one object, in order. Each applies to the version that the one before it left. */
export interface Step {
  readonly writes: readonly Write[];
  /** What the object must be like afterwards. */
  readonly wanted?: Wanted;
}

/** A binding grants access until it leaves storage, so one that a finalizer will keep loses its subjects first. */
export function prune({ resource, object }: Stored, why: string, takesBack = false): Write[] {
  const lingers = isBinding(resource) && (object.metadata.finalizers?.length ?? 0) > 0 && subjectsOf(object).length > 0;
  const revoke: Write = { verb: "update", resource, object, patch: { subjects: null }, why, takesBack };
  const remove: Write = { verb: "delete", resource, object, why, takesBack };
  return [...(lingers ? [revoke] : []), ...(isTerminating(object) ? [] : [remove])];
}

export function create(wanted: Wanted, why = "it is missing"): Write {
  const { resource, object } = wanted;
  const { apiVersion, kind, metadata } = object;
  const whole = {
    ...withoutNulls(object),
    apiVersion,
    kind,
    metadata: { ...withoutNulls({ ...metadata }), name: metadata.name },
  };
  return { verb: "create", resource, object: whole, why };
}

/** Deletes, and creates at once unless a finalizer keeps the name taken: then the object's going wakes the sync. */
export function replace(actual: Stored, wanted: Wanted, why: string): Step {
  const lingers = (actual.object.metadata.finalizers?.length ?? 0) > 0;
  return lingers ? { writes: prune(actual, why) } : { writes: [...prune(actual, why), create(wanted, why)], wanted };
}

export function correct(sync: Sync, actual: Stored, wanted: Wanted, why = "it differs from what is declared"): Step {
  const { resource, object } = actual;
  const fixed = immutableDrift(resource, object, wanted.object, sync.immutable);
  if (fixed) return replace(actual, wanted, `its ${fixed} cannot be changed in place`);
  const patch = driftOf(resource, object, wanted.object);
  return { writes: patch ? [{ verb: "update", resource, object, patch, why }] : [], wanted };
}

/** The steps for objects that no live source wants. `--cascade=orphan` took the reference off those to be left. */
export function abandon(sync: Sync, objects: readonly Stored[], why: string, takesBack = false): Step[] {
  const dependents = sync.source !== undefined && sync.dependents;
  return objects
    .map((one) => {
      const marked = markOf(one.object, "sourceUid");
      const orphaned = dependents && marked !== undefined && controllerUid(one.object) !== marked;
      return { writes: orphaned ? [unmark(one, "it was orphaned")] : prune(one, why, takesBack) };
    })
    .filter(({ writes }) => writes.length > 0);
}

export function labelWrites(changes: readonly LabelChange[] = [], sync: Sync, scope: string | undefined): Write[] {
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
