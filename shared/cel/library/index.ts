import { fail } from "../errors.ts";
import type { Meter } from "../meter.ts";
import { typeName, type Value } from "../values.ts";
import { conversions } from "./conversions.ts";
import { format } from "./format.ts";
import { lists } from "./lists.ts";
import { namedFormats } from "./named-formats.ts";
import { network } from "./network.ts";
import { operators } from "./operators.ts";
import { optionals } from "./optionals.ts";
import type { Overload } from "./overload.ts";
import { quantities } from "./quantities.ts";
import { regex } from "./regex.ts";
import { semver } from "./semver.ts";
import { strings } from "./strings.ts";
import { time } from "./time.ts";
import { urls } from "./urls.ts";

const LIBRARY = [
  operators,
  conversions,
  optionals,
  strings,
  format,
  regex,
  lists,
  time,
  quantities,
  urls,
  network,
  semver,
  namedFormats,
].flat();

export function overloadsOf(name: string): Overload[] {
  return LIBRARY.filter((overload) => overload.name === name);
}

/** A call as it is written, with types for arguments. */
export function signature(name: string, types: readonly string[]): string {
  if (name.startsWith(".")) return `${types[0]}${name}(${types.slice(1).join(", ")})`;
  return types.length === 2 && /^(\W+|in)$/.test(name) ? types.join(` ${name} `) : `${name}(${types.join(", ")})`;
}

export function invoke(name: string, overloads: readonly Overload[], args: Value[], meter: Meter): Value {
  meter.spend(1);
  for (const overload of overloads) {
    const result = overload.call(args, meter);
    if (result !== undefined) return result;
  }
  return fail(`no such overload: ${signature(name, args.map(typeName))}`);
}
