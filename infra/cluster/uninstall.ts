import { BELAY_NAMESPACE, type ClusterRecord, CONFIG_MAPS, RECORD, STATUS } from "../../shared/install/record.ts";
import type { KubeObject } from "../../shared/kube/object.ts";
import { CLUSTER_ROLE_BINDINGS, groupResource, NAMESPACES, ROLE_BINDINGS } from "../../shared/kube/resource.ts";
import { RBAC_GROUP } from "../../shared/kube/subjects.ts";
import { eachOf, type Pass } from "../../shared/reconcile/pass.ts";
import { markOf } from "../../shared/reconcile/sync/marks.ts";
import { type Fate, takeBackFinalizer, takeBackObjects } from "../../shared/reconcile/take-back.ts";
import { deleteIfPresent } from "./apply.ts";
import { removeNative, removeWebhooks } from "./install.ts";
import { IDENTITIES } from "./rights.ts";

const WHY = "Belay is being uninstalled";

/**
 * Takes back all that Belay placed. The webhooks go first, so that nothing is stamped again; then the functions'
 * rights, so that no sweep undoes the work; and the record last, so that an interrupted run can be repeated.
 * A grant that was to expire is deleted, since nothing would end it any more.
 */
export async function uninstall(
  pass: Pass,
  record: ClusterRecord,
  { deleteSynced }: { readonly deleteSynced: boolean },
): Promise<void> {
  const { client } = pass;
  await removeWebhooks(client);
  await removeNative(client, record.native);
  await deleteIfPresent(client, "apps/v1/deployments", "belay-relay", BELAY_NAMESPACE);
  for (const identity of IDENTITIES) await deleteIfPresent(client, CLUSTER_ROLE_BINDINGS, `belay:${identity}`);

  const held = record.policies.flatMap((policy) => policy.resources.map((resource) => ({ policy, resource })));
  await eachOf(pass, held, ({ policy, resource }) => takeBackFinalizer(pass, policy, resource, WHY));
  const fateOf = (object: KubeObject): Fate =>
    deleteSynced || markOf(object, "expires") !== undefined ? "delete" : "unmark";
  const owned = new Map(
    record.policies.flatMap(({ owns }) => owns).map((resource) => [groupResource(resource), resource]),
  );
  await eachOf(pass, owned.values(), (resource) => takeBackObjects(pass, resource, fateOf, WHY));

  for (const identity of IDENTITIES) {
    await deleteIfPresent(client, `${RBAC_GROUP}/v1/clusterroles`, `belay:${identity}`);
    await deleteIfPresent(client, ROLE_BINDINGS, `belay:${identity}`, BELAY_NAMESPACE);
    await deleteIfPresent(client, `${RBAC_GROUP}/v1/roles`, `belay:${identity}`, BELAY_NAMESPACE);
    await deleteIfPresent(client, "v1/serviceaccounts", `belay-${identity}`, BELAY_NAMESPACE);
  }
  for (const name of [STATUS, RECORD]) await deleteIfPresent(client, CONFIG_MAPS, name, BELAY_NAMESPACE);
  await deleteIfPresent(client, NAMESPACES, BELAY_NAMESPACE);
}
