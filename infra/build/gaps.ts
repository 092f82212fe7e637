import { credentialFor } from "../../functions/aws/credential.ts";
import { isConnection, type Rule, rulesOf } from "../../shared/admission/matching.ts";
import type { ClusterConfig } from "../../shared/config/config.ts";
import { type Deployment, isKind, type Placed, policiesFor } from "../../shared/config/deployment.ts";
import { addTo } from "../../shared/groups.ts";
import type { Guard } from "../../shared/policy/guard.ts";

const NAMES_SHOWN = 5;

function gapsOf(deployment: Deployment, cluster: ClusterConfig): string[] {
  const policies = policiesFor(deployment, cluster).filter(({ placement }) => placement === "webhook");
  const reconciles = policies.some(({ policy }) => policy.kind !== "guard");
  const looksUp = policies.some(({ policy }) => policy.kind === "guard" && policy.reads?.length);
  const lookup = credentialFor(cluster, "lookup");
  return [
    ...(cluster.tokenSha256.length === 0 ? ["no token (see `belay cluster add`), so every review is refused"] : []),
    ...(reconciles && !cluster.connect ? ["no `connect`, so no hold is released and no sync runs"] : []),
    ...(looksUp && lookup.type === "missing" ? [`no \`${lookup.key}\`, so guards' lookups fail`] : []),
  ];
}

function blindSpotsOf({ policy }: Placed<Guard>): string[] {
  const connections = rulesOf(policy).filter((rule) => rule.group === "" && isConnection(rule));
  const named = (rules: readonly Rule[]): Set<string> =>
    new Set(rules.map((rule) => `${rule.plural}/${rule.subresource}`));
  const seen = named(connections.filter(({ operations }) => operations.includes("CONNECT")));
  return [...named(connections)]
    .filter((name) => !seen.has(name))
    .map((name) => `${policy.name}: it is never asked about ${name}, whose only operation is CONNECT`);
}

/** What will not work once this is deployed. A first deploy comes before credentials exist, so none is a mistake. */
export function gapsIn(deployment: Deployment): string[] {
  const clustersWith = new Map<string, string[]>();
  for (const cluster of deployment.clusters.values()) {
    for (const gap of gapsOf(deployment, cluster)) {
      addTo(clustersWith, gap, cluster.name);
    }
  }
  const ofClusters = [...clustersWith].map(([gap, names]) => {
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
    return `${names.slice(0, NAMES_SHOWN).join(", ")}${more}: ${gap}`;
  });
  return [...ofClusters, ...deployment.policies.filter(isKind("guard")).flatMap(blindSpotsOf)];
}
