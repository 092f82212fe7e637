import { expect } from "vitest";
import { unique } from "./cluster.ts";
import { projectOf } from "./project.ts";

export const RBAC = "rbac.authorization.k8s.io";
export const MANAGED_BY = "argocd.argoproj.io/managed-by";
export const SOURCE_OF = "argocd.argoproj.io/managed-by-cluster-argocd";
export const FINALIZER = "belay.dev/argocd-rbac";
export const CONTROLLER = "argocd-application-controller";
export const SERVER = "argocd-server";

/** Instances in these namespaces are cluster-scoped, unless a test says otherwise. */
const TRUSTED = Array.from({ length: 40 }, (_, index) => `trusted-${index}`);

export const argocdPack = (options = {}, settings = {}) => ({
  pack: "argocd",
  with: { clusterConfigNamespaces: TRUSTED, ...options },
  ...settings,
});
export const argocdProject = (options, settings) => projectOf([argocdPack(options, settings)]);

export const namespaceOf = (name, metadata) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, ...metadata },
});
export const named = (kind, name, namespace) => ({
  apiVersion: kind === "ServiceAccount" ? "v1" : `${RBAC}/v1`,
  kind,
  metadata: { name, namespace },
});
export const accountOf = ({ metadata }, component) => ({
  kind: "ServiceAccount",
  name: `${metadata.name}-${component}`,
  namespace: metadata.namespace,
});

/** What `held` gives for a Role and a RoleBinding of each of these names. */
export const pairs = (...names) => names.flatMap((name) => [`Role ${name}`, `RoleBinding ${name}`]).sort();
export const DEPLOYERS = pairs(`argocd-${CONTROLLER}`, `argocd-${SERVER}`);
export const AT_HOME = [...DEPLOYERS, ...pairs("argocd-argocd-redis", "argocd-argocd-redis-ha")].sort();

/** Makes and observes instances in a test cluster. */
export function argocdIn(cluster) {
  const unused = [...TRUSTED];
  const listed = async (plurals, query) =>
    (await Promise.all(plurals.map((plural) => cluster.list(`${RBAC}/v1/${plural}`, query)))).flat();
  const summary = (objects) => objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`).sort();
  const argo = {
    async instance(spec = {}, { trusted = false, home, ...metadata } = {}) {
      const namespace = home ?? (trusted ? unused.shift() : unique("home"));
      if (!home) await cluster.create(namespaceOf(namespace));
      const object = await cluster.create({
        apiVersion: "argoproj.io/v1beta1",
        kind: "ArgoCD",
        metadata: { name: "argocd", namespace, ...metadata },
        spec,
      });
      return { object, home: namespace };
    },
    managedFrom: (home) => cluster.namespace("team", { [MANAGED_BY]: home }),
    relabel: (name, labels) => cluster.patch(namespaceOf(name), { metadata: { labels } }),
    label: async (name, key) => (await cluster.read(namespaceOf(name))).metadata.labels[key],
    rbacIn: (namespace) => listed(["roles", "rolebindings"], { namespace }),
    held: async (namespace) => summary(await argo.rbacIn(namespace)),
    holds: (namespace, expected) => expect.poll(() => argo.held(namespace)).toEqual(expected),
    clusterRbacOf: async (home) =>
      (await listed(["clusterroles", "clusterrolebindings"])).filter(
        ({ metadata }) => metadata.annotations?.["argocds.argoproj.io/namespace"] === home,
      ),
    hasClusterRbac: (home, count) => expect.poll(() => argo.clusterRbacOf(home)).toHaveLength(count),
    /** Whether the instance's controller may deploy there. */
    deploys: ({ metadata }, namespace) =>
      cluster.may(
        { user: `system:serviceaccount:${metadata.namespace}:${metadata.name}-${CONTROLLER}` },
        { verb: "create", group: "apps", resource: "deployments", namespace },
      ),
  };
  return argo;
}
