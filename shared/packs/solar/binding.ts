import { createHash } from "node:crypto";
import type { KubeObject, NamedManifest } from "../../index.ts";
import { API_VERSION, releaseOf, targetKey } from "./api.ts";

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** Solar's own prefix, then a hash where Solar has random letters: two passes at once then create one binding. */
function bindingName(profile: KubeObject, target: KubeObject): string {
  const whole = `${profile.metadata.name}-${target.metadata.name}`;
  const base = whole.length > 57 ? `${whole.slice(0, 48).replace(/\.$/, "")}-${sha256(whole).slice(0, 8)}` : whole;
  // The longest base leaves room for five characters, so each must count.
  const hash = BigInt(`0x${sha256(`${profile.metadata.uid}/${targetKey(target.metadata)}`)}`).toString(36);
  return `${base}-${hash.slice(-10)}`.slice(0, 63);
}

export function bindingFor(profile: KubeObject, target: KubeObject): NamedManifest {
  const { namespace } = profile.metadata;
  return {
    apiVersion: API_VERSION,
    kind: "ReleaseBinding",
    metadata: { name: bindingName(profile, target), namespace },
    spec: {
      targetRef: { name: target.metadata.name, namespace: null },
      targetNamespace: target.metadata.namespace === namespace ? null : target.metadata.namespace,
      releaseRef: { name: releaseOf(profile) || null },
    },
  };
}
