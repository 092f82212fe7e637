import type { ClusterConfig } from "../config/config.ts";
import { appliesTo, type Deployment, isKind } from "../config/deployment.ts";
import { beforeAbort } from "../deadline.ts";
import { freshReader, type Reader } from "../kube/view.ts";
import type { Awaitable } from "../policy/cluster.ts";
import type { AdmissionRequest } from "../policy/guard.ts";
import type { Reporter } from "../report.ts";
import type { Court } from "./judge.ts";
import type { AdmissionResponse } from "./review.ts";
import { guardFinder, routeGuards, routeOwnership } from "./routes.ts";
import { stamp } from "./stamp.ts";
import { validate } from "./validate.ts";

export interface AdmissionPorts {
  /** Called only when a guard looks something up. */
  lookup(cluster: ClusterConfig, signal: AbortSignal): Reader | Promise<Reader>;
  readonly report: Reporter;
  /** Plain allows are not reported, which spares most reviews the making of a report. */
  readonly omitAllows?: boolean;
  readonly now?: () => Date;
}

export interface Call {
  readonly cluster: ClusterConfig;
  readonly request: AdmissionRequest;
  /** The last segment of the webhook's URL. Without it, every policy is asked. */
  readonly route?: string;
  /** How long guards may take. */
  readonly budgetMs: number;
}

export interface Admission {
  /** Answers at once unless a guard waits or has something to say. */
  validate(call: Call): Awaitable<AdmissionResponse>;
  stamp(call: Omit<Call, "budgetMs">): AdmissionResponse;
}

/** The first use of `performance` loads ten of Node's modules, which a cold start would wait for. */
const uptimeMs = (): number => process.uptime() * 1000;

/** Most reviews are decided at once, so the timer and the lookup are set up only when a guard waits. */
function openCourt({ cluster, budgetMs }: Call, ports: AdmissionPorts): Court & { close(): void } {
  const started = uptimeMs();
  let deadline: { readonly signal: AbortSignal; readonly timer: NodeJS.Timeout } | undefined;
  let lookup: Promise<Reader> | undefined;
  function signal(): AbortSignal {
    if (!deadline) {
      const controller = new AbortController();
      const timer = setTimeout(() => controller.abort(), Math.max(0, started + budgetMs - uptimeMs()));
      deadline = { signal: controller.signal, timer };
    }
    return deadline.signal;
  }
  function reader(): Promise<Reader> {
    lookup ??= (async () => freshReader(await ports.lookup(cluster, signal())))();
    return lookup;
  }
  return {
    cluster,
    now: ports.now?.() ?? new Date(),
    reader: {
      get: async (...key) => (await reader()).get(...key),
      list: async (...key) => (await reader()).list(...key),
    },
    // A lookup that runs out of time rejects first, which leaves its guard a moment to decide without it.
    inTime: (work) => beforeAbort(work, signal()).catch(() => beforeAbort(work, AbortSignal.timeout(20))),
    close: () => clearTimeout(deadline?.timer),
  };
}

/** Has no side effects but its reports. */
export function createAdmission(deployment: Deployment, ports: AdmissionPorts): Admission {
  const guards = [...routeGuards(deployment), routeOwnership(["*/*/*"])];
  const everyGuard = guardFinder(guards);
  // The API server runs natively placed policies itself.
  const servedGuards = guardFinder(guards.filter(({ placed }) => placed.placement === "webhook"));
  const holds = deployment.policies.filter(isKind("hold"));
  return {
    validate(call) {
      const court = openCourt(call, ports);
      const find = call.route === undefined ? everyGuard : servedGuards;
      const response = validate(find(call.request, call.route), call.request, court, ports);
      if (response instanceof Promise) return response.finally(court.close);
      court.close();
      return response;
    },
    stamp({ cluster, request, route }) {
      const asked = holds.filter((placed) => (route ?? placed.policy.name) === placed.policy.name);
      return stamp(
        asked.filter((placed) => appliesTo(placed, cluster)),
        request,
      );
    },
  };
}
