// npm run simulate -- [--runs N] [--from SEED] [--plant FAULT], or -- --seed SEED to replay one schedule step by step.
import { parseArgs } from "node:util";
import { PLANTED } from "./planted.ts";
import { runSchedule } from "./schedule.ts";

const text = { type: "string" };
const { values } = parseArgs({ options: { runs: text, from: text, seed: text, plant: text } });
const trace = values.seed !== undefined;
const from = Number(values.seed ?? values.from ?? 1);
const runs = trace ? 1 : Number(values.runs ?? 1000);
const plant = PLANTED[values.plant];
if (!Number.isInteger(from) || !(runs >= 1) || (values.plant && !plant)) {
  console.error(`--runs, --from and --seed take whole numbers, and --plant one of ${Object.keys(PLANTED).join(", ")}`);
  process.exit(2);
}

const counts = {};
let violations = 0;
for (let seed = from; seed < from + runs; seed++) {
  const { violation, steps } = await runSchedule(seed, { plant, trace, counts });
  if (trace) console.log(steps.join("\n"));
  if (violation) console.log(`seed ${seed}: ${violation}`);
  if (violation) violations++;
  if ((seed - from + 1) % 1000 === 0) console.error(`${seed - from + 1} of ${runs}`);
}
for (const [what, times] of Object.entries(counts).sort()) console.log(`${String(times).padStart(10)}  ${what}`);
console.log(`${runs} schedules, ${violations} with a violation, ${Math.round(process.cpuUsage().user / 1e6)} s of CPU`);
if (violations > 0 && !trace) console.log("Replay one with: npm run simulate -- --seed SEED");
process.exitCode = violations > 0 ? 1 : 0;
