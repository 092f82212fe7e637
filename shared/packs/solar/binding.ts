import { createHash } from "node:crypto";
import type { KubeObject, NamedManifest } from "../../index.ts";
import { API_VERSION, releaseOf, targetKey } from "./api.ts";

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** Solar's own prefix, then a hash where Solar has random letters: two passes at once then create one binding. */
function bindingName(profile: KubeObject, target: KubeObject, attempt: number): string {
  const whole = `${profile.metadata.name}-${target.metadata.name}`;
  const base = whole.length > 57 ? `${whole.slice(0, 48).replace(/\.$/, "")}-${sha256(whole).slice(0, 8)}` : whole;
  // The longest base leaves room for five characters, so each must count.
  const hash = BigInt(
    `0x${sha256(`${profile.metadata.uid}/${targetKey(target.metadata)}${"/".repeat(attempt)}`)}`,
  ).toString(36);
  return `${base}-${hash.slice(-10)}`.slice(0, 63);
}

/** Five characters of hash can clash among many Targets of one name. `holders` says whose each name is, and is added to. */
function freeName(profile: KubeObject, target: KubeObject, holders: Map<string, string>): string {
  const key = targetKey(target.metadata);
  for (let attempt = 0; ; attempt++) {
    const name = bindingName(profile, target, attempt);
    if ((holders.get(name) ?? key) !== key) continue;
    holders.set(name, key);
    return name;
  }
}

export function bindingFor(profile: KubeObject, target: KubeObject, holders: Map<string, string>): NamedManifest {
  const { namespace } = profile.metadata;
  return {
    apiVersion: API_VERSION,
    kind: "ReleaseBinding",
    metadata: { name: freeName(profile, target, holders), namespace },
    spec: {
      targetRef: { name: target.metadata.name, namespace: null },
      targetNamespace: target.metadata.namespace === namespace ? null : target.metadata.namespace,
      releaseRef: { name: releaseOf(profile) || null },
    },
  };
}
