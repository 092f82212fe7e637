import { expect } from "vitest";
import { projectOf } from "./project.ts";

export const GROUP = "solar.opendefense.cloud";
export const API = `${GROUP}/v1alpha1`;
export const PROFILE_FINALIZER = `${GROUP}/profile-finalizer`;
export const BINDING_FINALIZER = `${GROUP}/releasebinding-finalizer`;
export const RELEASE_REF = `${GROUP}/release-ref`;
export const FOREIGN = "example.com/undeploy";
export const PROD = { env: "prod" };

export const solarProject = (settings) => projectOf([{ pack: "solar", ...settings }]);

export const controlledBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true },
];

/** Makes and observes Solar's objects in a new namespace. */
export async function solarNamespace(cluster) {
  const namespace = await cluster.namespace();
  const make = (kind, name, spec, metadata) =>
    cluster.create({ apiVersion: API, kind, metadata: { name, namespace, ...metadata }, spec });
  const solar = {
    namespace,
    release: (name = "v1", metadata = {}) => make("Release", name, { componentVersionRef: { name: "web" } }, metadata),
    target: (name, labels = PROD, metadata = {}) => make("Target", name, {}, { labels, ...metadata }),
    profile: (name = "web", spec = {}, metadata = {}) =>
      make("Profile", name, { releaseRef: { name: "v1" }, targetSelector: { matchLabels: PROD }, ...spec }, metadata),
    binding: (name, spec = {}, metadata = {}) =>
      make("ReleaseBinding", name, { targetRef: { name: "edge" }, releaseRef: { name: "v1" }, ...spec }, metadata),
    /** Lets the Profiles of `other` use the Targets here. */
    grant: (other, name = "grant", { from, to, metadata } = {}) =>
      make(
        "ReferenceGrant",
        name,
        {
          from: [{ group: GROUP, kind: "Profile", namespace: other.namespace, ...from }],
          to: [{ group: GROUP, kind: "Target", ...to }],
        },
        metadata,
      ),
    bindings: () => cluster.list(`${API}/releasebindings`, { namespace }),
    /** The bound Targets: `name` for one here, else `namespace/name`. */
    bound: async () =>
      (await solar.bindings())
        .map(({ spec }) =>
          [spec.targetNamespace ?? spec.targetRef.namespace ?? [], spec.targetRef.name].flat().join("/"),
        )
        .sort(),
    async binds(...targets) {
      await expect.poll(solar.bound).toEqual(targets.sort());
      return solar.bindings();
    },
  };
  return solar;
}

export function finalizersIn(cluster) {
  const of = async (object) => (await cluster.read(object)).metadata.finalizers ?? [];
  /** A guarded edit, as a well-behaved controller makes it. */
  const edit = (object, change) =>
    expect
      .poll(async () => {
        const { finalizers = [], resourceVersion } = (await cluster.read(object)).metadata;
        return cluster.patch(object, { metadata: { resourceVersion, finalizers: change(finalizers) } });
      })
      .toBeDefined();
  return {
    of,
    become: (object, expected) => expect.poll(() => of(object)).toEqual(expected),
    add: (object, finalizer) => edit(object, (all) => [...all, finalizer]),
    lift: (object, finalizer) => edit(object, (all) => all.filter((one) => one !== finalizer)),
  };
}
