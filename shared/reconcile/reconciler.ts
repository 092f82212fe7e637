import type { ClusterConfig } from "../config/config.ts";
import type { Deployment } from "../config/deployment.ts";
import { type BusEvent, clusterOf, parseEvent } from "../events/format.ts";
import { addTo } from "../groups.ts";
import { Client } from "../kube/client.ts";
import { Unreachable } from "../kube/errors.ts";
import { groupResource } from "../kube/resource.ts";
import type { Transport } from "../kube/transport.ts";
import { messageOf } from "../mistake.ts";
import type { Reporter } from "../report.ts";
import {
  type ClusterPolicies,
  clusterPolicies,
  type Failed,
  ourRecord,
  type Site,
  sweepCluster,
  sweepPolicy,
  work,
} from "./cluster-work.ts";
import { writeStatus } from "./housekeeping.ts";
import { coalesce, type Job, jobsFor, type Reconciled } from "./jobs.ts";
import { eachOf } from "./pass.ts";

/** How long it is believed, without reading the record again, that a cluster belongs to this deployment. */
const OURS_MS = 60_000;

export interface ReconcilePorts {
  /** Gives a cluster the same transport each time, so that connections are reused. Failures come from the transport. */
  connect(cluster: ClusterConfig): Transport;
  readonly report: Reporter;
  readonly now?: () => Date;
}

export interface Message {
  readonly id: string;
  readonly event: unknown;
}

/** Works on a batch until `signal` aborts, and gives the ids of the messages to deliver again. It never rejects. */
export type Reconciler = (messages: readonly Message[], signal?: AbortSignal) => Promise<Set<string>>;

interface Received {
  readonly id: string;
  readonly event: BusEvent;
}

interface Task {
  readonly policy?: string;
  /** The messages that come again if it fails. A sweep has none: the next sweep is its retry. */
  readonly retries: Iterable<string>;
  run(failed: Failed): Promise<void>;
}

function tasksFor(site: Site, received: readonly Received[]): Task[] {
  const asked = new Map<Reconciled, { job: Job; by: string }[]>();
  const upkeep = new Map<unknown, Task>();
  function ask(resource: string, by: string, jobsOf: (placed: Reconciled) => Job[]): void {
    for (const placed of site.policies.byResource.get(groupResource(resource)) ?? []) {
      for (const job of jobsOf(placed)) addTo(asked, placed, { job, by });
    }
  }
  for (const { id, event } of received) {
    switch (event["detail-type"]) {
      case "Objects changed":
        for (const change of event.detail.changes) ask(change.resource, id, (placed) => jobsFor(placed, change));
        for (const resource of event.detail.resync) ask(resource, id, () => [{}]);
        break;
      case "Relay heartbeat":
        upkeep.set("heartbeat", {
          retries: [],
          run: () => writeStatus(site.client, { heartbeat: site.now().toISOString() }),
        });
        break;
      case "Sweep": {
        const { kind, name } = event.detail.policy ?? {};
        const placed = site.policies.all.find(({ policy }) => policy.kind === kind && policy.name === name);
        if (placed)
          upkeep.set(placed, { policy: name, retries: [], run: (failed) => sweepPolicy(site, placed, failed) });
        else if (name === undefined) upkeep.set("cluster", { retries: [], run: () => sweepCluster(site) });
      }
    }
  }
  const jobs = [...asked].flatMap(([placed, all]) =>
    coalesce(all).map(
      ({ job, by }): Task => ({ policy: placed.policy.name, retries: by, run: () => work(site, placed, job) }),
    ),
  );
  return [...jobs, ...upkeep.values()];
}

export function createReconciler(
  deployment: Deployment,
  { connect, report, now = () => new Date() }: ReconcilePorts,
): Reconciler {
  const known = new Map<string, { readonly policies: ClusterPolicies; oursUntil: number }>();

  async function serve(
    cluster: ClusterConfig,
    received: readonly Received[],
    signal: AbortSignal | undefined,
  ): Promise<string[]> {
    const state = known.get(cluster.name) ?? { policies: clusterPolicies(deployment, cluster), oursUntil: 0 };
    known.set(cluster.name, state);
    const site: Site = {
      deployment,
      cluster,
      policies: state.policies,
      client: new Client(connect(cluster), signal),
      report,
      now,
    };
    const pending = new Set(tasksFor(site, received));
    function failed(error: unknown, policy?: string): void {
      const type = signal?.aborted ? "unfinished" : error instanceof Unreachable ? "unreachable" : "error";
      report({ type, cluster: cluster.name, policy, message: signal?.aborted ? "out of time" : messageOf(error) });
    }
    try {
      if (pending.size > 0 && now().getTime() >= state.oursUntil) {
        await ourRecord(site);
        state.oursUntil = now().getTime() + OURS_MS;
      }
    } catch (error) {
      failed(error);
      return [...pending].flatMap(({ retries }) => [...retries]);
    }
    async function attempt(task: Task): Promise<void> {
      try {
        await task.run(failed);
        pending.delete(task);
      } catch (error) {
        failed(error, task.policy);
        throw error;
      }
    }
    await eachOf(site, [...pending], attempt).catch(() => undefined);
    return [...pending].flatMap(({ retries }) => [...retries]);
  }

  return async (messages, signal) => {
    const again = new Set<string>();
    const byCluster = new Map<ClusterConfig, Received[]>();
    for (const { id, event: raw } of messages) {
      try {
        const event = parseEvent(raw);
        const cluster = deployment.clusters.get(clusterOf(event));
        if (cluster) addTo(byCluster, cluster, { id, event });
        else if (event["detail-type"] !== "Sweep")
          throw new Error(`no cluster is named ${JSON.stringify(clusterOf(event).slice(0, 100))}`);
      } catch (error) {
        report({ type: "error", message: messageOf(error) });
        again.add(id);
      }
    }
    const served = await Promise.all([...byCluster].map(([cluster, received]) => serve(cluster, received, signal)));
    return new Set([...again, ...served.flat()]);
  };
}
