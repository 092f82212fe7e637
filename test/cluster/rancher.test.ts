import { beforeAll, describe, expect, test } from "vitest";
import { describeCluster, fixture, unique, useCluster } from "../support/cluster.ts";
import { projectOf } from "../support/project.ts";

const RBAC = "rbac.authorization.k8s.io";
const FINALIZER = "belay.dev/rancher-rbac";
const TEARDOWN = "example.com/teardown";

const KINDS = [
  { group: "management.cattle.io", version: "v3", role: "ClusterRole", namespace: undefined },
  { group: "provisioning.cattle.io", version: "v1", role: "Role", namespace: "default" },
];

const roleOf = (kind, metadata, rules = []) => ({ apiVersion: `${RBAC}/v1`, kind, metadata, rules });
const bindingTo = (role, user, metadata = role.metadata) => ({
  apiVersion: `${RBAC}/v1`,
  kind: metadata.namespace ? "RoleBinding" : "ClusterRoleBinding",
  metadata,
  roleRef: { apiGroup: RBAC, kind: role.kind, name: role.metadata.name },
  subjects: [{ kind: "User", name: user }],
});

describeCluster("the rancher pack", () => {
  const cluster = useCluster({ crds: [fixture("crds/rancher.yaml")], controllers: true });

  /** A Rancher cluster whose teardown lasts until `finish`. */
  async function downstream({ group, version, role: roleKind, namespace }) {
    const name = unique("c");
    const apiVersion = `${group}/${version}`;
    const object = await cluster.create({
      apiVersion,
      kind: "Cluster",
      metadata: { name, namespace, finalizers: [TEARDOWN] },
    });
    const annotations = {
      "cluster.cattle.io/name": name,
      ...(namespace && { "cluster.cattle.io/namespace": namespace }),
    };
    const sees = (user) => cluster.may({ user }, { group, resource: "clusters", namespace, name, verb: "watch" });
    return {
      object,
      sees,
      path: `/apis/${apiVersion}${namespace ? `/namespaces/${namespace}` : ""}/clusters`,
      /** The role and the binding that Rancher writes for a member. */
      async admit(user, verbs = ["get", "list", "watch"], more = {}) {
        const metadata = { name: `${name}-${user}`, namespace, annotations, ...more };
        const role = roleOf(roleKind, metadata, [
          { apiGroups: [group], resources: ["clusters"], resourceNames: [name], verbs },
        ]);
        const created = [await cluster.create(role), await cluster.create(bindingTo(role, user))];
        await expect.poll(() => sees(user)).toBe(true);
        return created;
      },
      async finish() {
        const { finalizers } = (await cluster.read(object)).metadata;
        await cluster.patch(object, { metadata: { finalizers: finalizers.filter((one) => one !== TEARDOWN) } });
      },
    };
  }

  /** Opens a new watch, which is authorized anew, and reads it until `last` accepts an event. */
  async function watch(user, { path, object }, resourceVersion, last) {
    const query = {
      watch: "true",
      fieldSelector: `metadata.name=${object.metadata.name}`,
      resourceVersion,
      timeoutSeconds: "30",
    };
    for await (const event of cluster.as(user).connection.watch({ method: "GET", path, query }))
      if (await last(event)) return event;
  }

  /** The ghost cluster: its RBAC is deleted mid-teardown, and then a member's watch reconnects. Gives what she sees last. */
  async function reconnectDuringDeletion(kind, verbs, settle) {
    const ours = await downstream(kind);
    const rbac = await ours.admit("alice", verbs);
    await cluster.remove(ours.object);
    const { object: seen } = await watch("alice", ours, ours.object.metadata.resourceVersion, () => true);
    for (const object of rbac) await cluster.remove(object);
    await settle(ours);
    // The second watch finishes the teardown only once it is open.
    await cluster.patch(ours.object, { status: { phase: "Draining" } });
    const { type } = await watch("alice", ours, seen.metadata.resourceVersion, async (event) =>
      event.type === "DELETED" ? true : ours.finish(),
    );
    return { type, rbac, ours };
  }

  describe.each(KINDS)("off, with a $group cluster", (kind) => {
    test("a member who reconnects is refused, and never sees the deletion", async () => {
      await cluster.belay(projectOf([]));
      const revoked = (ours) => expect.poll(() => ours.sees("alice")).toBe(false);
      await expect(reconnectDuringDeletion(kind, undefined, revoked)).rejects.toMatchObject({ status: 403 });
    });
  });

  describe("on", () => {
    let belay = null;
    beforeAll(async () => {
      belay = await cluster.belay(projectOf([{ pack: "rancher" }]), { keep: true });
      return () => belay.stop();
    });

    describe.each(KINDS)("with a $group cluster", (kind) => {
      test.each([
        ["an owner", ["*"]],
        ["a member", ["get", "list", "watch"]],
      ])("%s who reconnects sees the deletion, and then no RBAC is left", async (_, verbs) => {
        const { type, rbac, ours } = await reconnectDuringDeletion(kind, verbs, () => belay.quiet());
        expect(type).toBe("DELETED");
        for (const object of rbac) await cluster.gone(object);
        await expect.poll(() => ours.sees("alice")).toBe(false);
      });

      test("removing a user from a healthy cluster revokes at once, and leaves other members alone", async () => {
        const ours = await downstream(kind);
        await ours.admit("bob");
        for (const object of await ours.admit("alice", ["*"])) {
          expect(object.metadata.finalizers).toEqual([FINALIZER]);
          await cluster.remove(object);
          await cluster.gone(object);
        }
        await expect.poll(() => ours.sees("alice")).toBe(false);
        expect(await ours.sees("bob")).toBe(true);
      });

      test("removing a user from a project revokes at once, though another cluster is being deleted", async () => {
        const [ours, other] = [await downstream(kind), await downstream(kind)];
        await cluster.remove(other.object);
        // A project's members share one role that shows the cluster, and each has a binding to it.
        const [role] = await ours.admit("bob");
        const { namespace, annotations } = role.metadata;
        const binding = await cluster.create(
          bindingTo(role, "alice", { name: unique("prtb"), namespace, annotations }),
        );
        await expect.poll(() => ours.sees("alice")).toBe(true);
        await cluster.remove(binding);
        await cluster.gone(binding);
        await expect.poll(() => ours.sees("alice")).toBe(false);
        expect(await ours.sees("bob")).toBe(true);
      });

      test("a foreground deletion does not deadlock, and the cluster still goes first", async () => {
        const ours = await downstream(kind);
        const { apiVersion, metadata } = ours.object;
        const owner = { apiVersion, kind: "Cluster", name: metadata.name, uid: metadata.uid, blockOwnerDeletion: true };
        const rbac = await ours.admit("alice", undefined, { ownerReferences: [owner] });
        await cluster.remove(ours.object, { propagationPolicy: "Foreground" });
        await expect.poll(async () => (await cluster.read(ours.object)).metadata.finalizers).toEqual([TEARDOWN]);
        await belay.quiet();
        expect(await ours.sees("alice")).toBe(true);
        await ours.finish();
        for (const object of [ours.object, ...rbac]) await cluster.gone(object);
      });
    });

    test("RBAC that names no cluster is never written to, and is deleted at once", async () => {
      const halfAnnotated = { "cluster.cattle.io/name": "c" };
      const role = roleOf("Role", { name: unique("plain"), namespace: "default", annotations: halfAnnotated });
      const clusterRole = roleOf("ClusterRole", { name: unique("plain") });
      const local = { name: unique("plain"), namespace: "default" };
      const objects = [
        bindingTo(role, "alice"),
        role,
        bindingTo(clusterRole, "alice", local),
        bindingTo(clusterRole, "alice"),
        clusterRole,
      ];
      for (const object of objects) await cluster.create(object);
      await belay.sweep();
      for (const object of objects) {
        await cluster.remove(object);
        expect(await cluster.read(object)).toBeUndefined();
      }
      expect(belay.writes().filter(({ path }) => path.includes("/plain-"))).toEqual([]);
    });

    test("a ClusterRole that names a namespace waits for the provisioning cluster too", async () => {
      const ours = await downstream(KINDS[1]);
      const [{ metadata }] = await ours.admit("bob");
      const role = await cluster.create(
        roleOf("ClusterRole", { name: unique("both"), annotations: metadata.annotations }),
      );
      await cluster.remove(ours.object);
      await cluster.remove(role);
      await belay.quiet();
      expect(await cluster.read(role)).toBeDefined();
      await ours.finish();
      await cluster.gone(role);
    });

    test.each(["", "..", "a/b", "c?watch=true"])("an object whose annotations say %j is not stuck", async (text) => {
      const annotations = { "cluster.cattle.io/name": text, "cluster.cattle.io/namespace": text };
      const role = await cluster.create(roleOf("ClusterRole", { name: unique("odd"), annotations }));
      await cluster.remove(role);
      await cluster.gone(role);
    });
  });

  test("past maxHold a binding is released with a Warning, though its cluster is stuck", async () => {
    const belay = await cluster.belay(projectOf([{ pack: "rancher", with: { maxHold: "1s" } }]));
    const ours = await downstream(KINDS[1]);
    const [, binding] = await ours.admit("alice");
    await cluster.remove(ours.object);
    await cluster.remove(binding);
    await expect.poll(() => belay.sweep().then(() => cluster.read(binding))).toBeUndefined();
    expect((await cluster.events(binding)).map(({ type }) => type)).toContain("Warning");
  });
});
