import { isRecord, type Metadata } from "../../../shared/kube/object.ts";

type ManagedFields = NonNullable<Metadata["managedFields"]>;

const keyOf = (finalizer: string): string => `v:${JSON.stringify(finalizer)}`;

function claimsIn(fields: unknown): string[] {
  const metadata = isRecord(fields) ? fields["f:metadata"] : undefined;
  return isRecord(metadata) && isRecord(metadata["f:finalizers"]) ? Object.keys(metadata["f:finalizers"]) : [];
}

/**
 * Who wrote which finalizer, once `manager` has changed the metadata from `old` to `written`. No other field is
 * tracked, since the engines ask about no other. As in Kubernetes, an object that has lost its entries gets no more.
 */
export function managedFieldsAfter(old: Metadata | undefined, written: Metadata, manager: string): ManagedFields {
  const entries = old?.managedFields ?? [];
  if (old && entries.length === 0) return [];
  const present = (written.finalizers ?? []).map(keyOf);
  const before = (old?.finalizers ?? []).map(keyOf);
  const added = present.filter((key) => !before.includes(key));
  const joins = (!old || added.length > 0) && !entries.some((entry) => entry.manager === manager);
  return [...entries, ...(joins ? [{ manager, fieldsV1: {} }] : [])].map((entry) => {
    const kept = claimsIn(entry.fieldsV1).filter((key) => present.includes(key));
    const claims = [...kept, ...(entry.manager === manager ? added : [])].map((key) => [key, {}]);
    return { ...entry, fieldsV1: { "f:metadata": { "f:finalizers": Object.fromEntries(claims) } } };
  });
}
