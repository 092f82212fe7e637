import { isTerminating } from "../../../shared/kube/object.ts";
import { sameResource } from "../../../shared/kube/resource.ts";
import { messageOf } from "../../../shared/mistake.ts";
import type { Hold } from "../../../shared/policy/hold.ts";
import { finalizerOf, targetsOf } from "../../../shared/policy/policy.ts";
import { passAt } from "../../../shared/reconcile/cluster-work.ts";
import { managersOf } from "../../../shared/reconcile/finalizers.ts";
import { blockersOf } from "../../../shared/reconcile/hold/blockers.ts";
import { ownedBy } from "../../../shared/reconcile/sync/pass.ts";
import { keyOf, type Stored } from "../../../shared/reconcile/write.ts";
import { objectWords } from "../resources.ts";
import { dependentsCause } from "./contents.ts";
import { type Cause, type Inquiry, note, several } from "./inquiry.ts";

async function holdCause({ site, reader, advice, descend }: Inquiry, hold: Hold, held: Stored): Promise<Cause> {
  const text = `Belay's hold ${hold.name} (${hold.finalizer})${hold.maxHold ? `, for at most ${hold.maxHold}` : ""}`;
  let whole = held.object;
  try {
    whole = (await reader.get(held.resource, whole.metadata.name, whole.metadata.namespace)) ?? whole;
    const blockers = await blockersOf(passAt(site), hold, whole, reader);
    if (blockers.length === 0 && isTerminating(whole)) {
      advice.add(
        `Nothing blocks the hold ${hold.name}, so ${hold.cleanup ? "its cleanup is failing or " : ""}Belay is not running: see the object's Events, and \`belay doctor\``,
      );
    }
    const causes = await several(blockers, async ({ why, on }) => {
      if (on && !isTerminating(on.object))
        advice.add(`Delete or change ${objectWords(keyOf(on))}; Belay then lets go by itself`);
      return on ? descend(on, why, isTerminating(on.object)) : note(why);
    });
    return { type: "hold", text, causes: causes.length > 0 ? causes : [note("nothing blocks it")] };
  } catch (error) {
    advice.add(`Mend what keeps the hold ${hold.name} from reading its blockers`);
    return {
      type: "hold",
      text,
      causes: [note(`its blockers cannot be read: ${messageOf(error)}`)],
    };
  }
}

export async function finalizerCause(inquiry: Inquiry, held: Stored, finalizer: string): Promise<Cause> {
  const { site, record, advice, releases } = inquiry;
  if (finalizer === "foregroundDeletion") return dependentsCause(inquiry, held);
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
  if (policy?.kind === "hold") return holdCause(inquiry, policy, held);
  if (policy) {
    const causes = await several(await ownedBy(passAt(site), policy, held.object), inquiry.descend);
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
