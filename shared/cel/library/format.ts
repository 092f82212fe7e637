import { fail } from "../errors.ts";
import type { Meter } from "../meter.ts";
import {
  BYTES,
  DURATION,
  LIST,
  type List,
  MAP,
  STRING,
  TIMESTAMP,
  TYPE,
  typeName,
  UINT,
  type Value,
} from "../values.ts";
import { doubleText } from "./conversions.ts";
import { type Overload, overload } from "./overload.ts";
import { join, quote } from "./strings.ts";
import { durationText, timestampText } from "./time.ts";

const MAX_PRECISION = 100;
const NUMBER_STEPS = 10;
const CLAUSE = /%%|%(?:\.(\d+))?(.?)/gs;

function unfit(verb: string, value: Value): never {
  return fail(`error during formatting: %${verb} cannot format ${typeName(value)}`);
}

/** As a literal, which is how a value inside a list or map is shown. */
function literalText(value: Value, meter: Meter): string {
  meter.spend(1);
  if (typeof value === "string") return quote(value, meter);
  if (typeof value === "number") return Number.isFinite(value) ? value.toFixed(6) : `"${doubleText(value)}"`;
  if (BYTES.is(value)) return `b${quote(plainText(value, meter), meter)}`;
  if (DURATION.is(value)) return `duration("${durationText(value.data)}")`;
  if (TIMESTAMP.is(value)) return `timestamp("${timestampText(value.data)}")`;
  return plainText(value, meter);
}

function plainText(value: Value, meter: Meter): string {
  if (typeof value === "number") return doubleText(value);
  if (typeof value !== "object" || value === null) return String(value);
  if (UINT.is(value)) return String(value.value);
  if (TYPE.is(value)) return value.data;
  if (BYTES.is(value)) return Buffer.from(value).toString();
  if (DURATION.is(value)) return durationText(value.data);
  if (TIMESTAMP.is(value)) return timestampText(value.data);
  const show = (item: Value | undefined): string => literalText(item ?? null, meter);
  if (LIST.is(value)) return `[${join(value.map(show), ", ", meter)}]`;
  if (!MAP.is(value)) return unfit("s", value);
  const entries = value.keyList().map((key) => `${show(key)}:${show(value.get(key))}`);
  return `{${join(entries.sort(), ", ", meter)}}`;
}

// Kubernetes formats doubles for the en-US locale.
function doubleClause(verb: "e" | "f", value: Value, precision: number): string {
  const named = typeof value === "string" && /^(NaN|-?Infinity)$/.test(value);
  const number = typeof value === "number" || named ? Number(value) : unfit(verb, value);
  if (!Number.isFinite(number)) return number.toLocaleString("en-US");
  if (verb === "e") {
    const [digits, exponent = ""] = number.toExponential(6).split("e");
    const raised = exponent
      .slice(1)
      .padStart(2, "0")
      .replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹".charAt(Number(digit)));
    return `${digits}×10${exponent.startsWith("-") ? "⁻" : ""}${raised}`.padStart(precision);
  }
  // toFixed rounds an exact half away from zero, and Go rounds it to even.
  const exact =
    Math.abs(number) < 1e21 ? number.toFixed(MAX_PRECISION) : `${BigInt(number)}.${"0".repeat(MAX_PRECISION)}`;
  const cut = exact.indexOf(".") + 1 + precision;
  const kept = exact.slice(0, cut).replace(/\.$/, "");
  const keep = /^0*$/.test(exact.slice(cut)) || (/^50*$/.test(exact.slice(cut)) && /[02468]$/.test(kept));
  return (keep ? kept : number.toFixed(precision)).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

function clause(verb: string, precision: number, value: Value, meter: Meter): string {
  const whole = (): bigint => (typeof value === "bigint" ? value : UINT.is(value) ? value.value : unfit(verb, value));
  switch (verb) {
    case "s":
      return plainText(value, meter);
    case "d":
      return whole().toString();
    case "o":
      return whole().toString(8);
    case "b":
      return typeof value === "boolean" ? String(Number(value)) : whole().toString(2);
    case "x":
      return typeof value === "string" || BYTES.is(value) ? Buffer.from(value).toString("hex") : whole().toString(16);
    case "X":
      return clause("x", precision, value, meter).toUpperCase();
    case "e":
    case "f":
      meter.spend(NUMBER_STEPS);
      return precision > MAX_PRECISION ? fail("the precision is too high") : doubleClause(verb, value, precision);
    default:
      return fail("could not parse formatting clause");
  }
}

/** How many arguments a template takes, or undefined if it has an unknown clause. */
export function clauseCount(template: string): number | undefined {
  const clauses = [...template.matchAll(CLAUSE)].filter(([written]) => written !== "%%");
  return clauses.every(([written]) => /[sdobxXef]$/.test(written)) ? clauses.length : undefined;
}

function formatted(template: string, args: List, meter: Meter): string {
  let next = 0;
  meter.allocateText(template.length);
  return template.replace(CLAUSE, (written, precision: string | undefined, verb: string) => {
    if (written === "%%") return "%";
    const value = args[next++];
    if (value === undefined) return fail(`index ${next - 1} out of range`);
    const text = clause(verb, Number(precision ?? 6), value, meter);
    meter.allocateText(text.length);
    return text;
  });
}

export const format: readonly Overload[] = [
  overload(".format", [STRING, LIST], STRING, (args, meter) => formatted(...args, meter)),
];
