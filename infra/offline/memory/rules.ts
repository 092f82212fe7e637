// The defaults and checks that holds and syncs meet. Schemas and other kinds' defaults are not modelled.
import { isDeepStrictEqual } from "node:util";
import { hasFinalizer, isRecord, isTerminating, type KubeObject } from "../../../shared/kube/object.ts";
import { isPathSegment } from "../../../shared/kube/paths.ts";
import { LABEL_KEY, LABEL_VALUE } from "../../../shared/kube/selector.ts";
import { RBAC_GROUP } from "../../../shared/kube/subjects.ts";
import { invalid } from "./refusal.ts";

const SUBDOMAIN = /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

export function isNamespace({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion === "v1" && kind === "Namespace";
}

function isRbac({ apiVersion }: KubeObject): boolean {
  return apiVersion.startsWith(`${RBAC_GROUP}/`);
}

function isEmpty(value: unknown): boolean {
  return value == null || (typeof value === "object" && Object.keys(value).length === 0);
}

function defaultSubject(subject: unknown): unknown {
  if (!isRecord(subject)) return subject;
  const { apiGroup, namespace, ...rest } = subject;
  const group = apiGroup || (subject.kind === "ServiceAccount" ? undefined : RBAC_GROUP);
  return { ...rest, ...(group ? { apiGroup: group } : {}), ...(namespace ? { namespace } : {}) };
}

export function withDefaults(object: KubeObject): KubeObject {
  const { name, uid, resourceVersion } = object.metadata;
  const given = Object.fromEntries(Object.entries(object.metadata).filter(([, value]) => !isEmpty(value)));
  const metadata = { ...given, name, uid, resourceVersion };
  if (isNamespace(object)) {
    const labels = { ...object.metadata.labels, "kubernetes.io/metadata.name": name };
    const status = { phase: isTerminating(object) ? "Terminating" : "Active" };
    return { ...object, metadata: { ...metadata, labels }, status };
  }
  if (!isRbac(object)) return { ...object, metadata };
  if (!object.kind.endsWith("Binding"))
    return { ...object, metadata, rules: isEmpty(object.rules) ? null : object.rules };
  const { subjects, roleRef, ...rest } = object;
  return {
    ...rest,
    metadata,
    ...(Array.isArray(subjects) && subjects.length > 0 && { subjects: subjects.map(defaultSubject) }),
    roleRef: isRecord(roleRef) ? { ...roleRef, apiGroup: roleRef.apiGroup || RBAC_GROUP } : roleRef,
  };
}

/** Throws the refusal that the API server would give. `old` is what is stored, on an update. */
export function assertValid(object: KubeObject, old?: KubeObject): void {
  const { name, labels = {}, finalizers = [], ownerReferences = [] } = object.metadata;
  if (!old && !(isRbac(object) ? isPathSegment(name) : SUBDOMAIN.test(name))) {
    throw invalid(name, "metadata.name", "no such object can have this name");
  }
  for (const [key, value] of Object.entries(labels)) {
    if (!LABEL_KEY.test(key) || !LABEL_VALUE.test(value)) throw invalid(name, "metadata.labels", `${key} is no label`);
  }
  if (ownerReferences.filter(({ controller }) => controller).length > 1) {
    throw invalid(name, "metadata.ownerReferences", "only one reference can have controller set to true");
  }
  if (!old) return;
  if (isTerminating(old) && finalizers.some((finalizer) => !hasFinalizer(old, finalizer))) {
    throw invalid(name, "metadata.finalizers", "no new finalizers can be added if the object is being deleted");
  }
  if (isRbac(object) && !isDeepStrictEqual(object.roleRef, old.roleRef)) {
    throw invalid(name, "roleRef", "cannot change roleRef");
  }
}
