import { type Deployment, isKind, type Placed } from "../config/deployment.ts";
import type { AdmissionRequest, Guard } from "../policy/guard.ts";
import { ownershipGuard } from "../policy/ownership.ts";
import { failurePolicyOf, type Rule, rulesOf } from "./matching.ts";

export interface RoutedGuard {
  readonly placed: Placed<Guard>;
  readonly rules: readonly Rule[];
  /** Guards with equal filters share a webhook, and so one call. This is the last segment of its URL. */
  readonly route: string;
}

/**
 * A route names its revision. A webhook installed at another revision may stand for other guards than it does now,
 * so a route that is not known gets all of them.
 */
export function routeGuards(deployment: Deployment): RoutedGuard[] {
  const routes = new Map<string, string>();
  return deployment.policies.filter(isKind("guard")).map((placed) => {
    const { match, skipCallers, prefilter } = placed.policy;
    const filter = { ...match, resources: undefined, operations: undefined };
    const key = JSON.stringify([failurePolicyOf(placed, false), filter, skipCallers, prefilter]);
    const route = routes.get(key) ?? `${deployment.revision}-${routes.size}`;
    routes.set(key, route);
    return { placed, rules: rulesOf(placed.policy), route };
  });
}

/**
 * The guard of the syncs' marks is in no config, and its route names no revision: the marks of a dropped sync need it
 * until the sweep has dealt with them.
 */
export function routeOwnership(owned: readonly string[]): RoutedGuard {
  const policy = ownershipGuard(owned);
  return {
    placed: { policy, mode: "enforce", placement: "webhook", exceptions: [] },
    rules: rulesOf(policy),
    route: "_ownership",
  };
}

export type GuardFinder = (request: AdmissionRequest, route?: string) => readonly RoutedGuard[];

/** Finds the guards that may cover a request, in config order, at a cost that others' guards do not add to. */
export function guardFinder(guards: readonly RoutedGuard[]): GuardFinder {
  const routes = new Set(guards.map(({ route }) => route));
  const plurals = new Set(guards.flatMap(({ rules }) => rules.map(({ plural }) => plural)));
  const found = new Map<string, Map<string, RoutedGuard[]>>();
  return ({ resource }, asked = "") => {
    // Only known words are keys, so no caller can grow the map.
    const plural = plurals.has(resource.resource) ? resource.resource : "*";
    const route = routes.has(asked) ? asked : "";
    let candidates = found.get(route)?.get(plural);
    if (!candidates) {
      candidates = guards.filter(
        (guard) =>
          (route === "" || guard.route === route) &&
          guard.rules.some((rule) => rule.plural === plural || rule.plural === "*"),
      );
      found.set(route, (found.get(route) ?? new Map<string, RoutedGuard[]>()).set(plural, candidates));
    }
    return candidates;
  };
}
