export const RBAC = "rbac.authorization.k8s.io";

/** Subjects as the API server stores them. */
export const user = (name) => ({ kind: "User", apiGroup: RBAC, name });
export const group = (name) => ({ kind: "Group", apiGroup: RBAC, name });
export const account = (namespace, name) => ({ kind: "ServiceAccount", name, namespace });

export const access = (name, spec) => ({
  apiVersion: "belay.dev/v1alpha1",
  kind: "Access",
  metadata: { name },
  spec: { subjects: [user("alice")], roleRef: { kind: "ClusterRole", name: "reader" }, ...spec },
});

/** A RoleBinding, or with no namespace a ClusterRoleBinding. */
export const binding = (name, namespace = undefined, subjects = undefined, metadata = {}) => ({
  apiVersion: `${RBAC}/v1`,
  kind: namespace ? "RoleBinding" : "ClusterRoleBinding",
  metadata: { name, namespace, ...metadata },
  roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "reader" },
  subjects,
});

export const clusterRole = (name, verb) => ({
  apiVersion: `${RBAC}/v1`,
  kind: "ClusterRole",
  metadata: { name },
  rules: [{ apiGroups: [""], resources: ["secrets"], verbs: [verb] }],
});

/** A SubjectAccessReview for what the role `reader` grants. */
export function mayRead(cluster, { kind, name, namespace: home }, namespace = undefined, verb = "get") {
  const who = {
    User: { user: name },
    Group: { groups: [name] },
    ServiceAccount: { user: `system:serviceaccount:${home}:${name}` },
  };
  return cluster.may(who[kind], { verb, resource: "secrets", namespace });
}
