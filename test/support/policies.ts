/** A policy file with one guard, which refuses a ConfigMap named `forbidden`. */
export const GUARD = `
import { allow, deny, guard } from "belay";
export default guard({
  name: "no-forbidden",
  match: { resources: ["v1/configmaps"], namePrefixes: ["forbidden", "fine"] },
  decide: ({ name }) => (name === "forbidden" ? deny("that name is taken") : allow()),
});`;

/** A hold that keeps a ConfigMap labelled `held` while a ServiceAccount's annotation `uses` names it. */
export const HOLD = {
  apiVersion: "belay.dev/v1alpha1",
  kind: "Hold",
  metadata: { name: "in-use" },
  spec: {
    match: { resources: ["v1/configmaps"], selector: { matchLabels: { held: "true" } } },
    whileReferencedBy: [{ resource: "v1/serviceaccounts", names: "[object.metadata.?annotations.?uses.orValue('')]" }],
  },
};

export const accessFor = (name, spec = {}) => ({
  apiVersion: "belay.dev/v1alpha1",
  kind: "Access",
  metadata: { name },
  spec: {
    subjects: [{ kind: "User", name }],
    roleRef: { kind: "ClusterRole", name: "view" },
    clusterWide: true,
    ...spec,
  },
});
