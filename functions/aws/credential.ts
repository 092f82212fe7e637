import type { ClusterConfig } from "../../shared/config/config.ts";

/** `lookup` is admission's read-only identity. */
export type Caller = "reconcile" | "lookup";

export type Credential =
  | { readonly type: "eks"; readonly name: string; readonly region: string; readonly roleArn?: string }
  | { readonly type: "secret"; readonly secret: string }
  | { readonly type: "missing"; readonly key: string };

/** How one identity reaches a cluster. Lookups never fall back on what reconcile uses. */
export function credentialFor({ connect }: ClusterConfig, caller: Caller): Credential {
  if (!connect) return { type: "missing", key: "connect" };
  if ("secret" in connect) {
    const secret = caller === "reconcile" ? connect.secret : connect.lookupSecret;
    return secret ? { type: "secret", secret } : { type: "missing", key: "connect.lookupSecret" };
  }
  const { name, region, roleArn, lookupRoleArn } = connect.eks;
  // The function's own role would find a namesake in its own account.
  if (caller === "lookup" && roleArn && !lookupRoleArn) return { type: "missing", key: "connect.eks.lookupRoleArn" };
  return { type: "eks", name, region, roleArn: caller === "reconcile" ? roleArn : lookupRoleArn };
}
