import { hash } from "node:crypto";
import type { ClusterConfig } from "../../shared/config/config.ts";
import { type HttpEvent, Rejection } from "./request.ts";

export interface Webhook {
  readonly cluster: ClusterConfig;
  readonly phase: "validate" | "mutate";
  readonly route: string | undefined;
}

// A named stage or a custom domain's base path may come first.
const PATH = /\/clusters\/([^/]+)\/([^/]+)\/(validate|mutate)(?:\/([\w.-]+))?$/;

/** Takes as long wherever the two differ. `timingSafeEqual` needs buffers, which cost as much as a hash. */
function isSameToken(given: string, proven: string): boolean {
  let difference = given.length ^ proven.length;
  for (let at = 0; at < proven.length; at++) difference |= given.charCodeAt(at) ^ proven.charCodeAt(at);
  return difference === 0;
}

/** Tells which webhook a request is for, or throws a Rejection. The time that it takes tells nothing about a token. */
export function createAuthenticator(clusters: ReadonlyMap<string, ClusterConfig>): (event: HttpEvent) => Webhook {
  const lastProven = new Map<ClusterConfig, string>();

  function isTokenOf(cluster: ClusterConfig, token: string): boolean {
    const proven = lastProven.get(cluster);
    if (proven !== undefined && isSameToken(token, proven)) return true;
    if (!cluster.tokenSha256.includes(hash("sha256", token))) return false;
    lastProven.set(cluster, token);
    return true;
  }

  return (event) => {
    const { 1: name = "", 2: token, 3: phase, 4: route } = PATH.exec(event.rawPath) ?? [];
    if (token === undefined) throw new Rejection(404, "expected /clusters/<cluster>/<token>/validate or …/mutate");
    const cluster = clusters.get(name);
    if (!cluster) throw new Rejection(404, "no cluster of this name is in the config");
    if (!isTokenOf(cluster, token)) throw new Rejection(403, "the token is not this cluster's", cluster);
    if (event.requestContext.http.method !== "POST") throw new Rejection(405, "a review is sent with POST", cluster);
    return { cluster, phase: phase === "mutate" ? "mutate" : "validate", route };
  };
}
