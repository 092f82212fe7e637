import * as v from "valibot";
import { parseProbeAnswer } from "../../shared/admission/probe.ts";
import {
  BELAY_NAMESPACE,
  type ClusterRecord,
  CONFIG_MAPS,
  readRecord,
  readStatus,
} from "../../shared/install/record.ts";
import type { Client } from "../../shared/kube/client.ts";
import { ApiError } from "../../shared/kube/errors.ts";
import { collectionPath } from "../../shared/kube/paths.ts";
import { applyManifest, deleteIfPresent, servedKind } from "./apply.ts";
import { clusterManifests, type Installation } from "./manifests.ts";
import { type Endpoint, MUTATING, type Phase, PROBE_LABEL, VALIDATING, WEBHOOK_CONFIGURATION } from "./webhooks.ts";

/** Bindings first, so that no policy is ever enforced without its parameters. */
export async function removeNative(client: Client, placed: ClusterRecord["native"]): Promise<void> {
  for (const object of placed.toReversed()) {
    const served = await servedKind(client, object);
    if (served)
      await deleteIfPresent(
        client,
        served.resource,
        object.name,
        served.namespaced ? (object.namespace ?? "default") : undefined,
      );
  }
}

/** Safe to run again after an interruption. Throws a Mistake if the cluster belongs to another deployment. */
export async function install(client: Client, installation: Installation): Promise<ClusterRecord> {
  const before = await readRecord(client);
  const { record, objects } = clusterManifests(installation, {
    record: before,
    settled: (await readStatus(client)).settled,
  });
  const idOf = ({ kind, namespace, name }: ClusterRecord["native"][number]): string => `${kind} ${namespace} ${name}`;
  const staying = new Set(record.native.map(idOf));
  // Once the new record is written, nothing else remembers these.
  await removeNative(client, before?.native.filter((object) => !staying.has(idOf(object))) ?? []);
  for (const object of objects) await applyManifest(client, object);
  return record;
}

export async function removeWebhooks(client: Client): Promise<void> {
  for (const resource of [VALIDATING, MUTATING]) await deleteIfPresent(client, resource, WEBHOOK_CONFIGURATION);
}

const clientConfigSchema = v.object({ clientConfig: v.object({ url: v.string(), caBundle: v.optional(v.string()) }) });

/** Where the installed webhooks point. */
export async function installedEndpoint(client: Client): Promise<Endpoint | undefined> {
  const configuration = await client.get(VALIDATING, WEBHOOK_CONFIGURATION);
  const [first] = Array.isArray(configuration?.webhooks) ? configuration.webhooks : [];
  if (!v.is(clientConfigSchema, first)) return undefined;
  const { url: whole, caBundle } = first.clientConfig;
  const [, url, token] = /^(.*)\/clusters\/[^/]+\/([^/]+)\/validate\//.exec(whole) ?? [];
  return url && token ? { url, token, ca: caBundle && Buffer.from(caBundle, "base64").toString() } : undefined;
}

/** Has the API server call Belay, by a dry run. Undefined where the call did not get through. */
export async function probe(client: Client, phase: Phase): Promise<{ installed: string; running: string } | undefined> {
  const body = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "belay-probe", labels: { [PROBE_LABEL]: phase } },
  };
  try {
    await client.call({
      method: "POST",
      path: collectionPath(CONFIG_MAPS, BELAY_NAMESPACE),
      query: { dryRun: "All" },
      body,
    });
    return undefined;
  } catch (error) {
    const answer = error instanceof ApiError ? parseProbeAnswer(error.message) : undefined;
    if (answer || (error instanceof ApiError && error.message.includes(".belay.dev"))) return answer;
    throw error;
  }
}
