import { describeKey } from "../../shared/reconcile/pass.ts";
import type { Report, Reporter } from "../../shared/report.ts";
import { type Colour, oneLine, paint, print } from "./terminal.ts";

const COLOURS: Partial<Record<Report["type"], Colour>> = {
  denied: "red",
  failed: "red",
  error: "red",
  problem: "red",
  deadlock: "red",
  wrote: "green",
  allowed: "dim",
  waiting: "cyan",
};
const REMEMBERED = 10_000;

function sentenceOf(report: Report): string {
  if (!("requestUid" in report)) return report.message;
  return `${report.user} ${report.operation} ${describeKey(report.object)}${report.dryRun ? " (dry run)" : ""}: ${report.message}`;
}

/** Prints reports as they happen. What each sweep finds again, such as a wait, is printed once. */
export function reportStream(format: string | undefined): Reporter {
  const printed = new Set<string>();
  return (report) => {
    if (format === "json") return print(JSON.stringify({ time: new Date().toISOString(), ...report }));
    if (report.type !== "wrote" && report.type !== "rejected" && !("requestUid" in report)) {
      const key = JSON.stringify(report);
      if (printed.has(key)) return;
      if (printed.size === REMEMBERED) printed.clear();
      printed.add(key);
    }
    const type = paint(COLOURS[report.type] ?? "yellow", report.type.padEnd(8));
    const policy = report.policy ? `${paint("bold", oneLine(report.policy))}  ` : "";
    print(`${paint("dim", new Date().toTimeString().slice(0, 8))} ${type} ${policy}${oneLine(sentenceOf(report))}`);
  };
}
