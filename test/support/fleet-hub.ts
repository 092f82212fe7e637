import { beforeAll, describe, expect, test, vi } from "vitest";
import { unique, useCluster } from "./cluster.ts";
import { projectOf } from "./project.ts";

const CLUSTER_API = "cluster.kubernetes-fleet.io";
const PLACEMENT_API = "placement.kubernetes-fleet.io";
const RBAC = "rbac.authorization.k8s.io";

const namespace = (name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
const configMap = (namespace) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: unique("c"), namespace } });
const work = (namespace) => ({
  apiVersion: `${PLACEMENT_API}/v1beta1`,
  kind: "Work",
  metadata: { name: unique("work"), namespace },
  spec: { workload: {} },
});
const member = (name, annotations = { "fleet.azure.com/id": name }) => ({
  apiVersion: `${CLUSTER_API}/v1beta1`,
  kind: "MemberCluster",
  metadata: { name, annotations },
  spec: { identity: { kind: "User", name: `${name}-agent` } },
});
const crd = (name) => ({ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: { name } });
const asV1 = (object) => ({ ...object, apiVersion: object.apiVersion.replace("v1beta1", "v1") });
const labels = (key) => ({ metadata: { labels: { [key]: unique("v") } } });

/** The kubefleet pack on an API server with these CRDs, which must serve MemberClusters and Works in two versions. */
export function testFleetHub(crds) {
  const cluster = useCluster({ crds });
  const fleet = (options = {}) => projectOf([{ pack: "kubefleet", with: { allowedUsers: ["ops"], ...options } }]);
  const east = member("east");
  let bob = null;

  beforeAll(async () => {
    // RBAC allows everybody everything, so that each refusal is Belay's.
    await cluster.create({
      apiVersion: `${RBAC}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name: "everybody" },
      roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "cluster-admin" },
      subjects: [
        "bob",
        "ops",
        "east-agent",
        "system:kube-scheduler",
        "system:serviceaccount:web:app",
        "system:serviceaccount:kube-system:gc",
      ].map((name) => ({ kind: "User", name })),
    });
    for (const name of ["fleet-member-east", "fleet-member-west", "fleet-member-gone"])
      await cluster.create(namespace(name));
    for (const one of [east, member("west")]) await cluster.create(one);
    bob = cluster.as("bob");
    await vi.waitUntil(() => cluster.may({ user: "bob" }, { verb: "delete", resource: "pods" }), 30_000);
  });

  describe("by default", () => {
    let belay = null;
    beforeAll(async () => {
      belay = await cluster.belay(fleet(), { keep: true });
      return () => belay.stop();
    });

    test("a plain user is refused a Fleet CRD, and so is a merely trusted one", async () => {
      const works = crd(`works.${PLACEMENT_API}`);
      await expect(bob.remove(works)).rejects.toThrow(
        `user: 'bob' in 'groups: [system:authenticated]' is not allowed to DELETE resource apiextensions.k8s.io/v1, Kind=CustomResourceDefinition/: /works.${PLACEMENT_API}`,
      );
      const everyCrd = { method: "DELETE", path: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions" };
      await expect(bob.client.call(everyCrd)).rejects.toThrow("is not allowed to DELETE");
      await expect(cluster.as("system:kube-scheduler").patch(works, labels("a"))).rejects.toThrow(
        "is not allowed to UPDATE",
      );
      await cluster.as("ops").patch(works, labels("a"));
    });

    test("a plain user is refused a reserved namespace and its contents, and no other", async () => {
      await expect(bob.create(namespace("fleet-mine"))).rejects.toThrow(/Kind=Namespace\/: \/fleet-mine$/);
      await expect(bob.create({ ...namespace(), metadata: { generateName: "kube-" } })).rejects.toThrow(
        "is not allowed",
      );
      await expect(bob.remove(namespace("fleet-member-east"))).rejects.toThrow(/^[^;]*is not allowed to DELETE[^;]*$/);
      await expect(bob.create(configMap("kube-system"))).rejects.toThrow("is not allowed to CREATE");
      await expect(bob.remove(await cluster.create(configMap("kube-public")))).rejects.toThrow(
        "is not allowed to DELETE",
      );
      await bob.create(namespace("kubeflow"));
      await bob.remove(await bob.create(configMap("kubeflow")));
    });

    test("a plain user can neither scale a workload nor mint a token in a reserved namespace", async () => {
      const metadata = { name: "dns", namespace: "kube-system" };
      const template = { metadata: { labels: { a: "b" } }, spec: { containers: [{ name: "c", image: "c" }] } };
      const spec = { selector: { matchLabels: { a: "b" } }, template };
      const deployment = await cluster.create({ apiVersion: "apps/v1", kind: "Deployment", metadata, spec });
      await expect(bob.patch(deployment, { spec: { replicas: 0 } }, { subresource: "scale" })).rejects.toThrow(
        "autoscaling/v1, Kind=Scale/scale: kube-system/dns",
      );
      await cluster.create({ apiVersion: "v1", kind: "ServiceAccount", metadata });
      const token = {
        method: "POST",
        path: "/api/v1/namespaces/kube-system/serviceaccounts/dns/token",
        body: { spec: {} },
      };
      await expect(bob.client.call(token)).rejects.toThrow("Kind=TokenRequest/token");
    });

    test("a plain user may label a managed MemberCluster but not change its spec, in either version", async () => {
      for (const version of [east, asV1(east)]) {
        expect((await bob.patch(version, labels("env"))).metadata.labels).toHaveProperty("env");
        await expect(bob.patch(version, { spec: { identity: { name: "bob" } } })).rejects.toThrow(
          `is not allowed to UPDATE resource ${version.apiVersion}, Kind=MemberCluster/: /east`,
        );
      }
      await expect(bob.remove(east)).rejects.toThrow("is not allowed to DELETE");
    });

    test("not even an admin changes whether a MemberCluster is managed", async () => {
      await expect(cluster.patch(east, { metadata: { annotations: null } })).rejects.toThrow(
        "no user is allowed to remove all",
      );
      const unmanaged = await bob.create(member("free", {}));
      await expect(cluster.patch(unmanaged, { metadata: { annotations: east.metadata.annotations } })).rejects.toThrow(
        "no user is allowed to add",
      );
    });

    test("a member's identity may write only in its own namespace", async () => {
      const agent = cluster.as("east-agent");
      const own = await agent.create(work("fleet-member-east"));
      await agent.patch(own, { status: { conditions: [] } }, { subresource: "status" });
      await expect(bob.remove(own)).rejects.toThrow("is not allowed to DELETE");
      await agent.remove(asV1(own));
      for (const elsewhere of [work("fleet-member-west"), work("kube-system"), configMap("fleet-member-east")]) {
        await expect(agent.create(elsewhere)).rejects.toThrow("is not allowed to CREATE");
      }
    });

    test("the namespace of a missing member is open, with a warning", async () => {
      const { code, stderr } = await cluster.kubectl(
        ["--as=bob", "create", "-f-"],
        JSON.stringify(work("fleet-member-gone")),
      );
      expect([code, stderr]).toEqual([0, expect.stringContaining("lookup of MemberCluster gone failed")]);
    });
  });

  test("a trusted caller's write never reaches the webhook, and succeeds while Belay is down", async () => {
    const belay = await cluster.belay(fleet({ protectLabels: true }));
    const callers = [
      cluster,
      ...["ops", "system:kube-scheduler", "system:serviceaccount:web:app"].map((name) => cluster.as(name)),
    ];
    async function trustedWrites() {
      for (const [index, caller] of callers.entries()) {
        await caller.remove(await caller.create(configMap("kube-system")));
        await caller.patch(namespace("kube-system"), labels("seen"));
        await caller.patch(east, {
          spec: { heartbeatPeriodSeconds: 10 + index },
          ...labels("kubernetes-fleet.io/seen"),
        });
      }
      await cluster.patch(east, labels("env"));
      await bob.create(configMap("default"));
    }
    await trustedWrites();
    await expect(bob.create(configMap("kube-system"))).rejects.toThrow("is not allowed");
    expect(belay.reports.flatMap(({ user }) => user ?? [])).toEqual(["bob"]);

    await belay.stop({ keepWebhooks: true });
    await trustedWrites();
    await expect(bob.create(configMap("kube-system"))).rejects.toThrow("failed calling webhook");
  });

  test("strict and protectLabels hold for callers that the API server would otherwise let through", async () => {
    await cluster.belay(fleet({ strict: true, protectLabels: true }));
    await expect(cluster.as("system:serviceaccount:web:app").create(work("fleet-member-east"))).rejects.toThrow(
      "is not allowed",
    );
    await cluster.as("system:serviceaccount:kube-system:gc").create(work("fleet-member-east"));
    await expect(bob.create(work("fleet-member-gone"))).rejects.toThrow("is not allowed");
    const west = member("west");
    const refused = (patch) =>
      expect(cluster.as("ops").patch(west, patch)).rejects.toThrow("not allowed to modify labels");
    await refused(labels("env"));
    await cluster.patch(west, labels("env"));
    await refused(labels("env"));
    await refused({ metadata: { labels: null } });
  });
}
