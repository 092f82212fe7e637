import type { Publishable, Publisher } from "../../shared/events/format.ts";
import type { Report, Reporter } from "../../shared/report.ts";

/** No rule of Belay's matches this source, so an outcome never causes a pass. */
export const OUTCOME_SOURCE = "belay.outcome";

function outcomeOf(report: Report): Publishable | undefined {
  if (!("object" in report)) return undefined;
  const { cluster, policy, object, message } = report;
  const outcome = (type: string, more?: object): Publishable => ({
    source: OUTCOME_SOURCE,
    "detail-type": type,
    detail: { version: 1, cluster, policy, object, message, ...more },
  });
  if (report.type === "stuck" || report.type === "deadlock") return outcome("Hold stuck");
  if (report.type !== "wrote") return undefined;
  if (report.verb === "release") return outcome("Hold released");
  return report.access && outcome("Access changed", report.access);
}

export interface Outcomes {
  /** Publishes the report's outcome, if it has one, without waiting for the rest of the invocation. */
  announce(report: Report): void;
  /** Resolves once each outcome so far is published, or reported as lost. */
  settled(): Promise<void>;
}

/** How long an outcome waits for others to share its request. A request costs more than the write that it tells of. */
const GATHER_MS = 100;

export function createOutcomes(publish: Publisher, report: Reporter): Outcomes {
  const waiting: Publishable[] = [];
  let sending = Promise.resolve();
  let gathering: NodeJS.Timeout | undefined;
  async function send(): Promise<void> {
    if (waiting.length === 0) return;
    const [first, ...others] = await publish(waiting.splice(0));
    if (first) report({ type: "error", message: `${others.length + 1} outcome(s) not published: ${first.why}` });
  }
  function settled(): Promise<void> {
    clearTimeout(gathering);
    gathering = undefined;
    sending = sending.then(send);
    return sending;
  }
  return {
    announce(happened) {
      const outcome = outcomeOf(happened);
      if (!outcome) return;
      waiting.push(outcome);
      gathering ??= setTimeout(settled, GATHER_MS);
    },
    settled,
  };
}
