/** A route that only proves the link: it refuses its dry run with words that no other webhook would use. */
export const PROBE_ROUTE = "_probe-";
/** The ConfigMap of that dry run. */
export const PROBE_NAME = "belay-probe";

export function probeAnswer(route: string, runningRevision: string): string {
  return `Belay was reached: installed at ${route.slice(PROBE_ROUTE.length)}, running ${runningRevision}`;
}

export function parseProbeAnswer(message: string): { installed: string; running: string } | undefined {
  const [, installed, running] = /Belay was reached: installed at (\S+), running (\w+)/.exec(message) ?? [];
  return installed && running ? { installed, running } : undefined;
}
