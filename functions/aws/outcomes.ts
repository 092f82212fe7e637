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

export function createOutcomes(publish: Publisher, report: Reporter): Outcomes {
  const waiting: Publishable[] = [];
  let sending = Promise.resolve();
  async function send(): Promise<void> {
    const [first, ...others] = await publish(waiting.splice(0));
    if (first) report({ type: "error", message: `${others.length + 1} outcome(s) not published: ${first.why}` });
  }
  return {
    announce(happened) {
      const outcome = outcomeOf(happened);
      // Those that come while a request is under way go together in the next.
      if (outcome && waiting.push(outcome) === 1) sending = sending.then(send);
    },
    settled: () => sending,
  };
}
