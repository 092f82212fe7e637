import { selects } from "../kube/selector.ts";
import type { Policy } from "../policy/policy.ts";
import type { ClusterConfig, EntrySettings } from "./config.ts";

/** A policy, with the settings of the config entry that brought it. */
export interface Placed<P extends Policy = Policy> extends EntrySettings {
  readonly policy: P;
}

/** What every function, and every command, runs. */
export interface Deployment {
  readonly name: string;
  /** A hash of the policies and their settings. Clusters and tokens are not part of it. */
  readonly revision: string;
  readonly clusters: ReadonlyMap<string, ClusterConfig>;
  readonly policies: readonly Placed[];
}

export interface DeploymentSource extends Pick<Deployment, "name" | "revision"> {
  readonly clusters: readonly ClusterConfig[];
  readonly entries: readonly (EntrySettings & { readonly policies: readonly Policy[] })[];
}

export function assemble({ entries, clusters, ...rest }: DeploymentSource): Deployment {
  const placed = entries.flatMap(({ policies, clusterSelector, mode, failurePolicy, placement, exceptions }) =>
    policies.map((policy) => ({ policy, clusterSelector, mode, failurePolicy, placement, exceptions })),
  );
  return {
    ...rest,
    clusters: new Map(clusters.map((cluster) => [cluster.name, cluster])),
    policies: placed,
  };
}

export function appliesTo(placed: Placed, cluster: ClusterConfig): boolean {
  return selects(placed.clusterSelector, cluster.labels);
}

export function isKind<K extends Policy["kind"]>(
  ...kinds: K[]
): (placed: Placed) => placed is Placed<Extract<Policy, { kind: K }>> {
  return (placed): placed is Placed<Extract<Policy, { kind: K }>> => kinds.some((kind) => kind === placed.policy.kind);
}

export function policiesFor(deployment: Deployment, cluster: ClusterConfig): Placed[] {
  return deployment.policies.filter((placed) => appliesTo(placed, cluster));
}
