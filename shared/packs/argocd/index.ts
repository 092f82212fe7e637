import {
  type Cluster,
  type Desired,
  isTerminating,
  type KubeObject,
  type LabelChange,
  type NamedManifest,
  type Sync,
  sync,
} from "../../index.ts";
import type { Pack } from "../pack.ts";
import { anyOf } from "./glob.ts";
import { type Instance, readInstance } from "./instance.ts";
import { clusterAccess, managedAccess, serviceAccounts, sourceAccess, wasMadeFor } from "./objects.ts";
import { type Options, options } from "./options.ts";

const ARGOCDS = "argoproj.io/v1beta1/argocds";
const NAMESPACES = "v1/namespaces";

// Both labels hold the instance's namespace, so instances that share one also share the labels.
const MANAGED_BY = "argocd.argoproj.io/managed-by";
const SOURCE_OF = "argocd.argoproj.io/managed-by-cluster-argocd";

function relabel(namespace: KubeObject, label: string, value: string | null): LabelChange {
  return { resource: NAMESPACES, object: namespace, set: { [label]: value } };
}

/** A managed namespace is never a source, and the first to claim a source keeps it. */
function isSource(namespace: KubeObject, instance: Instance): boolean {
  const { name, labels } = namespace.metadata;
  const claimant = labels?.[SOURCE_OF] || instance.home;
  return (
    !isTerminating(namespace) &&
    !labels?.[MANAGED_BY] &&
    claimant === instance.home &&
    instance.takesApplicationsFrom(name)
  );
}

/** Gives up each claim from `home` that none of the instances there wants. */
function unclaim(namespaces: readonly KubeObject[], home: string, instances: readonly Instance[]): LabelChange[] {
  return namespaces
    .filter(({ metadata }) => metadata.labels?.[SOURCE_OF] === home)
    .filter((namespace) => !instances.some((instance) => isSource(namespace, instance)))
    .map((namespace) => relabel(namespace, SOURCE_OF, null));
}

function instanceRbac(options: Options): Sync {
  const mayHostInstance = anyOf(options.instanceNamespaces);
  const mayBeManaged = anyOf(options.managedNamespaces);
  const counts = ({ metadata }: KubeObject): boolean => mayHostInstance(metadata.namespace ?? "");
  const isManagedFrom = (home: string, { metadata }: KubeObject): boolean =>
    metadata.labels?.[MANAGED_BY] === home && mayBeManaged(metadata.name);

  /** The instances at work in a namespace, apart from `source`. */
  function othersIn(namespace: string, all: readonly KubeObject[], source: KubeObject): Instance[] {
    return all
      .filter(({ metadata }) => metadata.namespace === namespace && metadata.uid !== source.metadata.uid)
      .filter((other) => counts(other) && !isTerminating(other))
      .map((other) => readInstance(other, options));
  }

  /** What an instance wants in a namespace that it manages from elsewhere. Those at home there win every name. */
  function asGuest(instance: Instance, namespace: string, all: readonly KubeObject[]): NamedManifest[] {
    const residents = othersIn(namespace, all, instance.object).flatMap((other) =>
      managedAccess(other, namespace, true),
    );
    const taken = new Set(residents.map(({ metadata }) => metadata.name));
    const hostsInstance = all.some(({ metadata }) => metadata.namespace === namespace);
    return managedAccess(instance, namespace, hostsInstance).filter(({ metadata }) => !taken.has(metadata.name));
  }

  async function desired(source: KubeObject, _owned: readonly KubeObject[], cluster: Cluster): Promise<Desired> {
    const instance = readInstance(source, options);
    const { home } = instance;
    const [namespaces, all] = await Promise.all([cluster.namespaces(), cluster.list(ARGOCDS)]);
    const objects = instance.clusterScoped ? clusterAccess(instance) : [];
    const labels = unclaim(namespaces, home, [instance, ...othersIn(home, all, source)]);
    for (const namespace of namespaces) {
      const { name } = namespace.metadata;
      if (isTerminating(namespace)) {
        if (isManagedFrom(home, namespace)) labels.push(relabel(namespace, MANAGED_BY, null));
        continue;
      }
      if (name === home) objects.push(...serviceAccounts(instance), ...managedAccess(instance, home, true));
      else if (isManagedFrom(home, namespace)) objects.push(...asGuest(instance, name, all));
      if (isSource(namespace, instance)) {
        objects.push(...sourceAccess(instance, name));
        labels.push(relabel(namespace, SOURCE_OF, home));
      }
    }
    return { objects, labels };
  }

  async function leaving(source: KubeObject, cluster: Cluster): Promise<Pick<Desired, "labels">> {
    const { namespace: home = "" } = source.metadata;
    const [namespaces, all] = await Promise.all([cluster.namespaces(), cluster.list(ARGOCDS)]);
    const remaining = othersIn(home, all, source);
    const handsBack = options.removeManagedByLabelOnDeletion && isTerminating(source) && remaining.length === 0;
    const managed = handsBack ? namespaces.filter((namespace) => isManagedFrom(home, namespace)) : [];
    return {
      labels: [
        ...unclaim(namespaces, home, remaining),
        ...managed.map((namespace) => relabel(namespace, MANAGED_BY, null)),
      ],
    };
  }

  return sync({
    name: "argocd-rbac",
    source: ARGOCDS,
    when: counts,
    finalizer: true,
    owns: [
      "v1/serviceaccounts",
      ...["roles", "rolebindings", "clusterroles", "clusterrolebindings"].map(
        (plural) => `rbac.authorization.k8s.io/v1/${plural}`,
      ),
    ],
    binds: "any",
    labels: [NAMESPACES],
    perNamespace: true,
    wakeOn: [ARGOCDS],
    adopts: wasMadeFor,
    desired,
    leaving,
  });
}

/** An Argo CD instance has its RBAC in every namespace that it manages, and nowhere else. */
const argocd: Pack<Options> = { options, policies: (options) => [instanceRbac(options)] };

export default argocd;
