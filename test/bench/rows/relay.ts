import { randomUUID } from "node:crypto";
import { CLUSTER_ROLE_BINDINGS } from "../../../shared/kube/resource.ts";
import { binding, startCluster } from "../cluster.ts";
import { range, ratio, rounds } from "../figures.ts";
import { build } from "../project.ts";
import { until } from "../scratch.ts";
import { buildRelay, startStack } from "../stack.ts";

const PER_TRANSACTION = 100;

/** Every binding concerns the policy, so the relay has to remember them all. */
async function clusterOf(size, built) {
  const cluster = await startCluster();
  const stack = await startStack(cluster, built);
  const annotations = { "cluster.cattle.io/name": "c-1" };
  const model = await cluster.admin.create(CLUSTER_ROLE_BINDINGS, binding({ name: "model", annotations }));
  function put(n) {
    const name = `cluster-owner-${n}`;
    const metadata = { ...model.metadata, name, uid: randomUUID(), resourceVersion: undefined };
    const value = btoa(JSON.stringify({ ...model, metadata, subjects: [{ kind: "User", name }] }));
    return { request_put: { key: btoa(`/registry/clusterrolebindings/${name}`), value } };
  }
  for (const batch of range(size / PER_TRANSACTION)) {
    await cluster.etcd("txn", { success: range(PER_TRANSACTION).map((n) => put(batch * PER_TRANSACTION + n)) });
  }
  const listed = async () => (await cluster.admin.list(CLUSTER_ROLE_BINDINGS, { metadataOnly: true })).length;
  await until("the API server lists them", async () => (await listed()) > size);
  return stack;
}

export async function* relay() {
  const [built, args] = [await build({ policies: [{ pack: "rancher" }] }), await buildRelay()];
  const small = await clusterOf(500, built);
  const sides = { "50,000": await clusterOf(50_000, built), 500: small, "500 again": small };
  // Taken as the list ends, before an idle collection could shrink it.
  const resident = await rounds(3, sides, async (stack) => {
    const started = await stack.startRelay(args, CLUSTER_ROLE_BINDINGS);
    const megabytes = started.residentMB();
    await started.stop();
    return megabytes;
  });
  yield ratio("Relay memory with 50,000 objects, over 500", resident, ["50,000", "500"], { unit: "MB", atMost: 1.5 });
}
