import { binding, clusterRole, RBAC } from "./objects.ts";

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

/** A binding to the role `reader`: a RoleBinding, or with no namespace a ClusterRoleBinding. */
export const readerBinding = (name, namespace = undefined, subjects = undefined, metadata = {}) => ({
  ...binding({ name, namespace, ...metadata }, "reader"),
  subjects,
});

export const secretsRole = (name, verb) =>
  clusterRole(name, [{ apiGroups: [""], resources: ["secrets"], verbs: [verb] }]);

/** A SubjectAccessReview for what the role `reader` grants. */
export function mayRead(cluster, { kind, name, namespace: home }, namespace = undefined, verb = "get") {
  const who = {
    User: { user: name },
    Group: { groups: [name] },
    ServiceAccount: { user: `system:serviceaccount:${home}:${name}` },
  };
  return cluster.may(who[kind], { verb, resource: "secrets", namespace });
}
