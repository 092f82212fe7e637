import { isRecord, type Manifest } from "../../kube/object.ts";
import { selects } from "../../kube/selector.ts";
import type { AdmissionRequest } from "../../policy/guard.ts";
import type { AdmissionPolicy, Binding } from "./schema.ts";

/** The objects that a policy runs with, once each; or why the binding cannot be applied. */
export type Params = { readonly objects: readonly (Manifest | null)[] } | { readonly error: string };

/** The scope of a kind that a document of the entry defines. */
function definedScope(kind: string, documents: readonly Manifest[]): unknown {
  return documents
    .filter((document) => document.kind === "CustomResourceDefinition")
    .map(({ spec }) => (isRecord(spec) && isRecord(spec.names) && spec.names.kind === kind ? spec.scope : undefined))
    .find(Boolean);
}

/** Parameter objects come from `documents`, never from a cluster. */
export function paramFinder(
  { spec: { paramKind } }: AdmissionPolicy,
  { spec: { paramRef } }: Binding,
  documents: readonly Manifest[],
): (request: AdmissionRequest) => Params {
  if (!paramKind || !paramRef) return () => ({ objects: [null] });
  const ofKind = documents.filter(
    ({ apiVersion, kind }) => apiVersion === paramKind.apiVersion && kind === paramKind.kind,
  );
  const scope = definedScope(paramKind.kind, documents);
  const namespaced = scope
    ? scope === "Namespaced"
    : paramRef.namespace !== "" ||
      (paramKind.apiVersion === "v1" && ["ConfigMap", "Secret"].includes(paramKind.kind)) ||
      ofKind.some(({ metadata }) => metadata?.namespace);
  const referred = ofKind.filter(({ metadata }) =>
    paramRef.selector ? selects(paramRef.selector, metadata?.labels) : metadata?.name === paramRef.name,
  );

  return (request) => {
    if (!namespaced && paramRef.namespace) {
      return { error: "paramRef.namespace must not be provided for a cluster-scoped `paramKind`" };
    }
    const namespace = paramRef.namespace || request.namespace;
    if (namespaced && !namespace) {
      return { error: "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources" };
    }
    // kubectl puts an object that names no namespace in `default`.
    const objects = referred.filter(({ metadata }) => !namespaced || (metadata?.namespace || "default") === namespace);
    if (objects.length > 0 || paramRef.parameterNotFoundAction === "Allow") return { objects };
    return { error: "no params found for policy binding with `Deny` parameterNotFoundAction" };
  };
}
