import pMap from "p-map";
import * as v from "valibot";
import { BELAY_NAMESPACE, type ClusterRecord } from "../../shared/install/record.ts";
import type { Client } from "../../shared/kube/client.ts";
import { clusterRights, type Grant, grantsOf, IDENTITIES, type Identity, ownRights } from "./rights.ts";

const reviewSchema = v.object({ status: v.object({ allowed: v.boolean() }) });

export interface Right {
  readonly identity: Identity;
  readonly grant: Grant;
  readonly namespace?: string;
}

async function isAllowed(
  client: Client,
  { identity, grant: [group, plural, verb, name], namespace }: Right,
): Promise<boolean> {
  const [resource, subresource] = plural.split("/");
  const spec = {
    user: `system:serviceaccount:${BELAY_NAMESPACE}:belay-${identity}`,
    resourceAttributes: { group, resource, subresource, verb, name, namespace },
  };
  const body = { apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview", spec };
  const reply = await client.call({ method: "POST", path: "/apis/authorization.k8s.io/v1/subjectaccessreviews", body });
  return v.parse(reviewSchema, reply).status.allowed;
}

/** Asks the API server about each right that the record's policies need. */
export async function missingRights(client: Client, record: ClusterRecord): Promise<Right[]> {
  const rights = IDENTITIES.flatMap((identity): Right[] => [
    ...grantsOf(clusterRights(record, identity)).map((grant) => ({ identity, grant })),
    ...grantsOf(ownRights(identity)).map((grant) => ({ identity, grant, namespace: BELAY_NAMESPACE })),
  ]);
  const allowed = await pMap(rights, (right) => isAllowed(client, right), { concurrency: 8 });
  return rights.filter((_, index) => !allowed[index]);
}
