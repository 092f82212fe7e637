import { isTerminating } from "../../kube/object.ts";
import type { Sync } from "../../policy/sync.ts";
import { isBinding, type Stored, subjectsOf, type Write } from "../write.ts";
import { driftOf, immutableDrift, withoutNulls } from "./drift.ts";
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
