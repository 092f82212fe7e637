import type { Placed } from "../../config/deployment.ts";
import { beforeAbort } from "../../deadline.ts";
import { isRefusal } from "../../kube/errors.ts";
import { hasFinalizer, isTerminating } from "../../kube/object.ts";
import { freshReader, type Reader } from "../../kube/view.ts";
import { messageOf } from "../../mistake.ts";
import { durationMs } from "../../policy/duration.ts";
import type { Blocker, Hold } from "../../policy/hold.ts";
import { holdsWhen, targetsOf } from "../../policy/policy.ts";
import type { ObjectKey } from "../../report.ts";
import { addFinalizer, isTarget, placedByBelay, removeFinalizers } from "../finalizers.ts";
import { notify, reportProblem } from "../notices.ts";
import { describeKey, type Pass, perform, reportWait, untilSettled, viewFor, waitedMs } from "../pass.ts";
import { Redactor } from "../redactor.ts";
import { keyOf, type Stored, type Write } from "../write.ts";
import { blockersOf, describeBlockers, findCircle, unblockOwners } from "./blockers.ts";

/** What an object needs from a hold: nothing, one write, or to be seen out. */
export async function nextStep(
  pass: Pass,
  { policy: hold, mode }: Placed<Hold>,
  held: Stored,
  reader: Reader,
): Promise<Write | "see out" | undefined> {
  const { object } = held;
  const { finalizer } = hold;
  const takeBack = (why: string): Write => ({ ...removeFinalizers(held, [finalizer], why), takesBack: true });
  if (mode === "warn" && placedByBelay(object, finalizer, false)) return takeBack("the hold is in warn mode");
  const matches = (await isTarget(targetsOf(hold), held, viewFor(pass, hold, reader))) && holdsWhen(hold, object);
  if (!matches) return placedByBelay(object, finalizer, false) ? takeBack("it no longer matches") : undefined;
  const carries = hasFinalizer(object, finalizer);
  if (isTerminating(object)) return carries ? "see out" : undefined;
  const wanted = !hold.onlyWhileBlocked || (await blockersOf(pass, hold, object, reader)).length > 0;
  if (wanted === carries) return undefined;
  return wanted ? addFinalizer(held, finalizer) : removeFinalizers(held, [finalizer], "nothing needs it any more");
}

async function wait(pass: Pass, held: Stored, blockers: readonly Blocker[], reader: Reader): Promise<void> {
  const why = `waits on ${describeBlockers(blockers)}`;
  reportWait(pass, held, why);
  const unblock = unblockOwners(held, blockers);
  if (unblock) await perform(pass, unblock);
  await notify(pass, held.object, { type: "Normal", reason: "Held", note: `Hold ${pass.policy} ${why}` });
  const circle = await findCircle(pass, held, blockers, reader);
  if (!circle) return;
  const chain = circle.map((stored) => describeKey(keyOf(stored))).join(" waits on ");
  const message = `deadlock: ${chain}. Lift one hold with \`belay release\``;
  pass.report({ type: "deadlock", policy: pass.policy, object: keyOf(held), message });
  await notify(pass, held.object, { type: "Warning", reason: "Deadlock", note: message });
}

async function cleanUp(pass: Pass, hold: Hold, { object }: Stored, reader: Reader): Promise<void> {
  if (!hold.cleanup || pass.mode !== "enforce") return;
  const signal = pass.client.signal ?? new AbortController().signal;
  const redactor = new Redactor(object);
  try {
    await beforeAbort(hold.cleanup(object, { signal, cluster: viewFor(pass, hold, redactor.watch(reader)) }), signal);
  } catch (error) {
    throw redactor.error(error);
  }
}

/** Whatever fails here keeps the hold, and says so where the person who deleted the object will look. */
async function keptOnFailure<T>(pass: Pass, held: Stored, step: "blockers" | "cleanup", work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    const why = `stays held, since its ${step} failed: ${messageOf(error)}`;
    reportWait(pass, held, why);
    const reason = step === "cleanup" ? "CleanupFailed" : "BlockersUnknown";
    await notify(pass, held.object, { type: "Warning", reason, note: `Hold ${pass.policy}: it ${why}` });
    throw new Error(`${describeKey(keyOf(held))} ${why}`);
  }
}

/** Past `maxHold` nothing keeps the object, but its cleanup still gets one try, for a time that leaves room to release. */
async function releaseOverdue(pass: Pass, hold: Hold, held: Stored, reader: Reader): Promise<void> {
  const failure = await beforeAbort(cleanUp(pass, hold, held, reader), AbortSignal.timeout(10_000)).then(
    () => "",
    (error: unknown) => `; its cleanup failed: ${messageOf(error)}`,
  );
  const why = `held for longer than maxHold (${hold.maxHold})${failure}`;
  await perform(pass, removeFinalizers(held, [hold.finalizer], why));
  await notify(pass, held.object, {
    type: "Warning",
    reason: "MaxHoldExceeded",
    note: `Hold ${hold.name} released it: ${why}`,
  });
}

async function seeOut(pass: Pass, hold: Hold, held: Stored, reader: Reader): Promise<void> {
  if (hold.maxHold !== undefined && waitedMs(pass, held) > durationMs(hold.maxHold)) {
    return releaseOverdue(pass, hold, held, reader);
  }
  const blockers = await keptOnFailure(pass, held, "blockers", blockersOf(pass, hold, held.object, reader));
  if (blockers.length > 0) return wait(pass, held, blockers, reader);
  await keptOnFailure(pass, held, "cleanup", cleanUp(pass, hold, held, reader));
  await perform(pass, removeFinalizers(held, [hold.finalizer], "nothing blocks it"));
}

/** Brings one object in line with one hold. Blockers are read after the object, and so after its deletionTimestamp. */
export function holdPass(pass: Pass, placed: Placed<Hold>, { resource, name, namespace }: ObjectKey): Promise<void> {
  return untilSettled(async () => {
    const object = await pass.client.get(resource, name, namespace);
    if (!object) return "done";
    const held = { resource, object };
    const reader = freshReader(pass.client);
    const step = await nextStep(pass, placed, held, reader);
    try {
      if (step === "see out") await seeOut(pass, placed.policy, held, reader);
      // A blocker may have appeared since the count, and the guard on this write cannot see that: count again.
      else if (step && (await perform(pass, step)) && step.verb === "release" && !step.takesBack) return "again";
    } catch (error) {
      if (!isRefusal(error)) throw error;
      await reportProblem(pass, { ...held, reason: "WriteRefused", why: error.message });
      if (isTerminating(object)) reportWait(pass, held, "stays held, since the write was refused");
    }
    return "done";
  });
}
