export const RBAC = "rbac.authorization.k8s.io";

/** A manifest. `metadata` may be just a name. */
export const manifest = (apiVersion, kind, metadata, body = {}) => ({
  apiVersion,
  kind,
  metadata: typeof metadata === "string" ? { name: metadata } : metadata,
  ...body,
});

export const configMap = (metadata, data) => manifest("v1", "ConfigMap", metadata, { data });
export const clusterRole = (metadata, rules = []) => manifest(`${RBAC}/v1`, "ClusterRole", metadata, { rules });

export function binding(metadata, role, users = ["alice"], roleKind = "ClusterRole") {
  return manifest(`${RBAC}/v1`, metadata.namespace ? "RoleBinding" : "ClusterRoleBinding", metadata, {
    roleRef: { apiGroup: RBAC, kind: roleKind, name: role },
    subjects: users.map((name) => ({ kind: "User", apiGroup: RBAC, name })),
  });
}

export const status = (code, message = "injected") => ({ status: code, body: { kind: "Status", code, message } });

/** A CRD with an open schema and a status subresource. */
export function openCrd(
  group,
  kind,
  { versions = ["v1"], plural = `${kind.toLowerCase()}s`, scope = "Namespaced" } = {},
) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: versions.map((name, index) => ({
        name,
        served: true,
        storage: index === 0,
        schema,
        subresources: { status: {} },
      })),
    },
  };
}
