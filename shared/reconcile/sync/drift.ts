import { isDeepStrictEqual } from "node:util";
import type { MergePatch } from "../../kube/client.ts";
import { isRecord, type KubeObject, type NamedManifest, ownValue } from "../../kube/object.ts";
import { canonicalQuantity } from "../../kube/quantity.ts";
import { parseResource } from "../../kube/resource.ts";
import { RBAC_GROUP, subjectKey } from "../../kube/subjects.ts";
import { isBinding, subjectsOf } from "../write.ts";

function isEmpty(value: unknown): boolean {
  return value == null || (typeof value === "object" && Object.values(value).every((child) => child === undefined));
}

/** Without what the API server does not store: nulls, empty lists and empty strings in maps. */
function stored(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(stored);
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).filter(([, child]) => child !== "" && !isEmpty(child));
  return Object.fromEntries(fields.map(([key, child]) => [key, stored(child)]));
}

/** For a create, where null has nothing to remove. */
export function withoutNulls(value: Readonly<Record<string, unknown>>): Record<string, unknown> {
  const fields = Object.entries(value).filter(([, child]) => child != null);
  return Object.fromEntries(fields.map(([key, child]) => [key, isRecord(child) ? withoutNulls(child) : child]));
}

/** The maps whose values the API server stores in its own spelling, `0.5` as `500m`. */
const QUANTITY_MAPS = new Set(["limits", "requests", "hard", "default", "defaultRequest", "min", "max", "capacity"]);

function sameQuantity(actual: unknown, wanted: unknown): boolean {
  if (typeof actual !== "string" || (typeof wanted !== "string" && typeof wanted !== "number")) return false;
  const amount = canonicalQuantity(actual);
  return amount !== undefined && amount === canonicalQuantity(String(wanted));
}

/** Whether `actual` has all that `wanted` declares. What the server or others added to a map does not count. */
export function satisfies(actual: unknown, wanted: unknown, field = ""): boolean {
  if (wanted === undefined) return true;
  if (wanted === null) return actual == null;
  if (Array.isArray(wanted)) {
    const items = actual ?? [];
    return (
      Array.isArray(items) && items.length === wanted.length && wanted.every((item, at) => satisfies(items[at], item))
    );
  }
  if (!isRecord(wanted)) return actual === wanted;
  const fields = actual ?? {};
  if (!isRecord(fields)) return false;
  return Object.entries(wanted).every(([key, child]) => {
    const value = ownValue(fields, key);
    return satisfies(value, child, key) || (QUANTITY_MAPS.has(field) && sameQuantity(value, child));
  });
}

/** As a set, and with no duplicate or stray field left in the stored list. */
function sameSubjects(actual: KubeObject, wanted: NamedManifest): boolean {
  const keys = (binding: NamedManifest): string[] =>
    subjectsOf(binding)
      .map((subject) => subjectKey(subject, binding.metadata.namespace))
      .sort();
  const stray = subjectsOf(actual).some(({ kind, namespace }) => kind !== "ServiceAccount" && namespace);
  return !stray && isDeepStrictEqual(keys(actual), keys(wanted));
}

function fieldHolds(resource: string, field: string, actual: KubeObject, wanted: NamedManifest): boolean {
  if (field === "subjects" && isBinding(resource)) return sameSubjects(actual, wanted);
  // In a rule, a field that someone added changes what is granted.
  if (field === "rules" && parseResource(resource).group === RBAC_GROUP) {
    return isDeepStrictEqual(stored(actual.rules ?? []), stored(wanted.rules ?? []));
  }
  return satisfies(ownValue(actual, field), wanted[field]);
}

function metadataDrift({ metadata: actual }: KubeObject, { metadata: wanted }: NamedManifest): Record<string, unknown> {
  const drift: Record<string, unknown> = {};
  for (const map of ["labels", "annotations"] as const)
    if (!satisfies(actual[map], wanted[map])) drift[map] = wanted[map];
  const { ownerReferences: owners = [] } = actual;
  const missing = wanted.ownerReferences?.filter(({ uid }) => !owners.some((owner) => owner.uid === uid)) ?? [];
  // A reference to an earlier object of the same name would only stand in the way.
  const kept = owners.filter((owner) => !missing.some(({ kind, name }) => kind === owner.kind && name === owner.name));
  if (missing.length > 0) drift.ownerReferences = [...kept, ...missing];
  return drift;
}

/** The merge patch that gives `actual` every field that `wanted` declares, or undefined if it has them. */
export function driftOf(resource: string, actual: KubeObject, wanted: NamedManifest): MergePatch | undefined {
  const fields = Object.entries(wanted).filter(
    ([field]) =>
      !["apiVersion", "kind", "metadata", "status"].includes(field) && !fieldHolds(resource, field, actual, wanted),
  );
  const metadata = metadataDrift(actual, wanted);
  if (!isEmpty(metadata)) fields.push(["metadata", metadata]);
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

function valueAt(object: unknown, path: string): unknown {
  return path.split(".").reduce((value, key) => (isRecord(value) ? ownValue(value, key) : undefined), object);
}

/** The first field that differs and cannot be changed in place. */
export function immutableDrift(
  resource: string,
  actual: KubeObject,
  wanted: NamedManifest,
  declared: readonly string[] = [],
): string | undefined {
  const paths = isBinding(resource) ? ["roleRef", ...declared] : declared;
  return paths.find((path) => !satisfies(valueAt(actual, path), valueAt(wanted, path)));
}
