import pMap from "p-map";
import * as v from "valibot";
import type { ClusterRecord } from "../../shared/install/record.ts";
import { isTerminating } from "../../shared/kube/object.ts";
import { groupResource, NAMESPACES, sameResource } from "../../shared/kube/resource.ts";
import { freshReader } from "../../shared/kube/view.ts";
import { messageOf } from "../../shared/mistake.ts";
import type { Hold } from "../../shared/policy/hold.ts";
import { finalizerOf, targetsOf } from "../../shared/policy/policy.ts";
import { passAt, type Site } from "../../shared/reconcile/cluster-work.ts";
import { managersOf } from "../../shared/reconcile/finalizers.ts";
import { blockersOf } from "../../shared/reconcile/hold/blockers.ts";
import { withoutSecrets } from "../../shared/reconcile/notices.ts";
import { describeKey } from "../../shared/reconcile/pass.ts";
import { ownedBy } from "../../shared/reconcile/sync/pass.ts";
import { keyOf, type Stored } from "../../shared/reconcile/write.ts";
import type { ObjectKey } from "../../shared/report.ts";
import { shellWord } from "../../shared/shell.ts";
import { listable, type Served } from "./resources.ts";

/** One thing that keeps an object, with what keeps that thing in turn. */
export interface Cause {
  readonly type: "object" | "hold" | "finalizer" | "dependents" | "contents" | "deadlock" | "note";
  readonly text: string;
  readonly object?: ObjectKey;
  readonly causes: readonly Cause[];
}

export interface Explanation {
  readonly tree: Cause;
  readonly next: readonly string[];
}

const SHOWN_CAUSES = 20;
const DEPTH = 8;

const conditionsSchema = v.object({
  conditions: v.array(v.object({ type: v.string(), status: v.string(), message: v.string() })),
});
const note = (text: string): Cause => ({ type: "note", text, causes: [] });

export function objectWords({ resource, name, namespace }: ObjectKey): string {
  return `${shellWord(`${groupResource(resource)}/${name}`)}${namespace ? ` -n ${namespace}` : ""}`;
}

/** Writes nothing. `site` brings the holds' code; without it, the record still tells which finalizers are Belay's. */
export async function explain(
  site: Site,
  served: Served,
  record: ClusterRecord | undefined,
  root: Stored,
): Promise<Explanation> {
  const { client } = site;
  const pass = { ...passAt(site), mode: "plan" as const };
  const reader = freshReader(client);
  const advice = new Set<string>();
  const releases = new Set<string>();
  const explained = new Set<string>();
  const contents = new Map<string | undefined, Promise<{ found: Stored[]; unread: string[] }>>();

  /** Every object of a namespace, or with none of the cluster. */
  function everythingIn(namespace: string | undefined): Promise<{ found: Stored[]; unread: string[] }> {
    async function read(): Promise<{ found: Stored[]; unread: string[] }> {
      const unread = [...served.unavailable];
      const resources = listable(served).filter(({ namespaced }) => namespaced || !namespace);
      const list = async ({ resource }: { resource: string }): Promise<Stored[]> => {
        const objects = await client
          .list(resource, { namespace, metadataOnly: true })
          .catch(() => void unread.push(groupResource(resource)));
        return objects?.map((object) => ({ resource, object })) ?? [];
      };
      return { found: (await pMap(resources, list, { concurrency: 8 })).flat(), unread };
    }
    const reading = contents.get(namespace) ?? read();
    contents.set(namespace, reading);
    return reading;
  }

  async function several<T>(items: readonly T[], cause: (item: T) => Promise<Cause>): Promise<Cause[]> {
    const shown = await pMap(items.slice(0, SHOWN_CAUSES), cause, { concurrency: 1 });
    return items.length > SHOWN_CAUSES ? [...shown, note(`and ${items.length - SHOWN_CAUSES} more`)] : shown;
  }

  async function holdCause(hold: Hold, held: Stored, path: readonly string[]): Promise<Cause> {
    const text = `Belay's hold ${hold.name} (${hold.finalizer})${hold.maxHold ? `, for at most ${hold.maxHold}` : ""}`;
    let whole = held.object;
    try {
      whole = (await reader.get(held.resource, whole.metadata.name, whole.metadata.namespace)) ?? whole;
      const blockers = await blockersOf(pass, hold, whole, reader);
      if (blockers.length === 0 && isTerminating(whole)) {
        advice.add(
          `Nothing blocks the hold ${hold.name}, so ${hold.cleanup ? "its cleanup is failing or " : ""}Belay is not running: see the object's Events, and \`belay doctor\``,
        );
      }
      const causes = await several(blockers, async ({ why, on }) => {
        if (on && !isTerminating(on.object))
          advice.add(`Delete or change ${objectWords(keyOf(on))}; Belay then lets go by itself`);
        return on ? objectCause(on, path, why, isTerminating(on.object)) : note(why);
      });
      return { type: "hold", text, causes: causes.length > 0 ? causes : [note("nothing blocks it")] };
    } catch (error) {
      advice.add(`Mend what keeps the hold ${hold.name} from reading its blockers`);
      return {
        type: "hold",
        text,
        causes: [note(`its blockers cannot be read: ${withoutSecrets(messageOf(error), whole)}`)],
      };
    }
  }

  async function dependentsCause({ object }: Stored, path: readonly string[]): Promise<Cause> {
    const { found, unread } = await everythingIn(object.metadata.namespace);
    const blocking = found.filter((other) =>
      other.object.metadata.ownerReferences?.some(
        (owner) => owner.uid === object.metadata.uid && owner.blockOwnerDeletion,
      ),
    );
    const causes = [
      ...(await several(blocking, (dependent) => objectCause(dependent, path))),
      ...unread.map((one) => note(`${one} could not be listed`)),
    ];
    return {
      type: "dependents",
      text: "foregroundDeletion: the garbage collector waits for its blocking dependents",
      causes,
    };
  }

  async function finalizerCause(held: Stored, finalizer: string, path: readonly string[]): Promise<Cause> {
    if (finalizer === "foregroundDeletion") return dependentsCause(held, path);
    if (finalizer === "orphan")
      return { type: "finalizer", text: "orphan: the garbage collector is detaching its dependents", causes: [] };
    const covers = (resources: readonly string[]): boolean =>
      resources.some((resource) => sameResource(resource, held.resource));
    const { policy } =
      site.policies.all.find(
        ({ policy, mode }) =>
          mode === "enforce" &&
          finalizerOf(policy) === finalizer &&
          covers(targetsOf(policy).map(({ resource }) => resource)),
      ) ?? {};
    const recorded = record?.policies.find(
      (one) => one.finalizer === finalizer && one.mode === "enforce" && covers(one.resources),
    );
    const words = objectWords(keyOf(held));
    if (!policy && !recorded && !finalizer.startsWith("belay.dev/")) {
      const managers = managersOf(held.object, finalizer);
      if (isTerminating(held.object))
        advice.add(`Look at the controller behind ${finalizer}: only it should remove that finalizer from ${words}`);
      return {
        type: "finalizer",
        text: `finalizer ${finalizer}, another controller's${managers.length > 0 ? ` (added by ${managers.join(", ")})` : ""}`,
        causes: [],
      };
    }
    if (isTerminating(held.object)) releases.add(words);
    if (policy?.kind === "hold") return holdCause(policy, held, path);
    if (policy) {
      const causes = await several(await ownedBy(pass, policy, held.object), (owned) => objectCause(owned, path));
      return {
        type: "hold",
        text: `Belay's sync ${policy.name} (${finalizer}): it stays until what it owns is gone`,
        causes,
      };
    }
    const why =
      recorded && !recorded.retired ? "name the config with -c to see its blockers" : "its policy has left the config";
    return { type: "hold", text: `Belay's finalizer ${finalizer}: ${why}`, causes: [] };
  }

  async function contentsCause({ object }: Stored, path: readonly string[]): Promise<Cause[]> {
    const { found, unread } = await everythingIn(object.metadata.name);
    const rank = ({ object }: Stored): number => (object.metadata.finalizers?.length ? 0 : 1);
    const failures = v.is(conditionsSchema, object.status)
      ? object.status.conditions.filter(({ type, status }) => status === "True" && type.endsWith("Failure"))
      : [];
    if (served.unavailable.length > 0)
      advice.add(
        `Mend or remove the APIService of ${served.unavailable.join(", ")}: no namespace goes while discovery fails`,
      );
    const causes = [
      ...(await several(
        found.toSorted((a, b) => rank(a) - rank(b)),
        (inside) => objectCause(inside, path),
      )),
      ...unread.map((one) => note(`${one} could not be listed`)),
      ...failures.map(({ message }) => note(message)),
    ];
    return causes.length > 0 ? [{ type: "contents", text: "what is still inside", causes }] : [];
  }

  async function objectCause(stored: Stored, path: readonly string[], why?: string, follow = true): Promise<Cause> {
    const { uid, deletionTimestamp, finalizers = [] } = stored.object.metadata;
    const object = keyOf(stored);
    const state = deletionTimestamp ? `terminating since ${deletionTimestamp}` : "not deleted";
    const text = `${describeKey(object)}${why ? ` ${why}` : ""} (${state})`;
    if (follow && path.includes(uid)) {
      advice.add("These objects wait on each other, and will not go by themselves: release one of them");
      return {
        type: "deadlock",
        text: `deadlock: ${describeKey(object)} is itself waiting, above`,
        object,
        causes: [],
      };
    }
    if (!follow || explained.has(uid) || path.length >= DEPTH) return { type: "object", text, object, causes: [] };
    explained.add(uid);
    const deeper = [...path, uid];
    const causes = await pMap(finalizers, (finalizer) => finalizerCause(stored, finalizer, deeper), { concurrency: 1 });
    if (stored.resource === NAMESPACES) causes.push(...(await contentsCause(stored, deeper)));
    return { type: "object", text, object, causes };
  }

  const tree = await objectCause(root, []);
  const next = [
    ...advice,
    ...[...releases].map((words) => `To skip Belay's wait and its cleanup: belay release ${words} --reason '…'`),
  ];
  if (!isTerminating(root.object))
    next.unshift(
      `It has not been deleted. If it were, ${tree.causes.length > 0 ? "it would wait on the above" : "nothing would keep it"}`,
    );
  return { tree, next: next.length > 0 ? next : ["Wait: nothing holds it but Kubernetes' own clean-up"] };
}
