import { assertOurs, type ClusterRecord, readRecord } from "../../shared/install/record.ts";
import type { Client } from "../../shared/kube/client.ts";
import { Unreachable } from "../../shared/kube/errors.ts";
import { Mistake } from "../../shared/mistake.ts";
import { missingRights } from "../cluster/access-review.ts";
import { installedEndpoint, probe } from "../cluster/install.ts";
import { eventually, LOOPBACK } from "./loopback.ts";

const WAIT_MS = 20_000;

/** A local run replaces the webhooks and later removes them, which must never happen to a deployed Belay's. */
export async function assertFree(admin: Client, name: string, cluster: string): Promise<void> {
  const record = await readRecord(admin);
  if (record) assertOurs(record, name, cluster);
  const { url = `https://${LOOPBACK}` } = (await installedEndpoint(admin)) ?? {};
  if (new URL(url).hostname !== LOOPBACK) {
    throw new Mistake(
      `this cluster's webhooks point at ${url}; \`belay dev\` would replace them. Use another cluster, or uninstall first`,
    );
  }
}

export async function awaitWebhooks(admin: Client, revision: string): Promise<void> {
  const answers = async (): Promise<boolean> =>
    (await Promise.all([probe(admin, "validate"), probe(admin, "mutate")])).every(
      (answer) => answer?.installed === revision,
    );
  if (await eventually(answers, WAIT_MS)) return;
  throw new Unreachable(
    `the API server cannot reach this machine's ${LOOPBACK}; \`belay dev\` needs one that runs on it, outside any container`,
  );
}

/** The authorizer learns of new roles a moment after they are stored. */
export async function awaitRights(admin: Client, record: ClusterRecord): Promise<void> {
  if (await eventually(async () => (await missingRights(admin, record)).length === 0, WAIT_MS)) return;
  throw new Error("Belay's ServiceAccounts did not get the rights that were installed: see `belay doctor`");
}
