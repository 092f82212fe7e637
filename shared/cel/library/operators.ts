import { compare, equals, includes } from "../compare.ts";
import { fail } from "../errors.ts";
import {
  ANY,
  BOOL,
  BYTES,
  checkedInt,
  checkedUint,
  DOUBLE,
  DURATION,
  INT,
  LIST,
  MAP,
  Opaque,
  STRING,
  TIMESTAMP,
  type Type,
  typeName,
  UINT,
} from "../values.ts";
import { type Overload, overload } from "./overload.ts";

const WHOLE: Readonly<Record<string, (a: bigint, b: bigint) => bigint>> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (b === 0n ? fail("division by zero") : a / b),
  "%": (a, b) => (b === 0n ? fail("modulus by zero") : a % b),
};

const ORDERINGS: Readonly<Record<string, (order: number) => boolean>> = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

const NUMBERS: readonly Type[] = [INT, DOUBLE, UINT];
const ORDERED_PAIRS = [
  ...NUMBERS.flatMap((a) => NUMBERS.map((b) => [a, b] as const)),
  ...[STRING, BOOL, BYTES, DURATION, TIMESTAMP].map((type: Type) => [type, type] as const),
];

export const operators: readonly Overload[] = [
  overload("!", [BOOL], BOOL, ([a]) => !a),
  overload("==", [ANY, ANY], BOOL, ([a, b], meter) => {
    const mismatched =
      a instanceof Opaque && /^(kubernetes|net)\./.test(a.type) && b !== null && typeName(b) !== a.type;
    return mismatched ? fail(`no such overload: ${a.type} == ${typeName(b)}`) : equals(a, b, meter);
  }),
  overload("!=", [ANY, ANY], BOOL, ([a, b], meter) => !equals(a, b, meter)),
  overload("in", [ANY, LIST], BOOL, ([item, list], meter) => includes(list, item, meter)),
  overload("in", [ANY, MAP], BOOL, ([key, map]) => map.has(key)),
  ...Object.entries(ORDERINGS).flatMap(([symbol, holds]) =>
    ORDERED_PAIRS.map((pair) => overload(symbol, pair, BOOL, ([a, b], meter) => holds(compare(a, b, meter)))),
  ),
  overload("+", [STRING, STRING], STRING, ([a, b], meter) => {
    meter.allocateText(a.length + b.length);
    return a + b;
  }),
  overload("+", [LIST, LIST], LIST, ([a, b], meter) => {
    meter.allocateItems(a.length + b.length);
    return a.concat(b);
  }),
  overload("+", [BYTES, BYTES], BYTES, ([a, b], meter) => {
    meter.allocateText(a.length + b.length);
    return Buffer.concat([a, b]);
  }),
  ...Object.entries(WHOLE).flatMap(([symbol, apply]) => [
    overload(symbol, [INT, INT], INT, ([a, b]) => checkedInt(apply(a, b))),
    overload(symbol, [UINT, UINT], UINT, ([a, b]) => checkedUint(apply(a.data, b.data))),
  ]),
  overload("+", [DOUBLE, DOUBLE], DOUBLE, ([a, b]) => a + b),
  overload("-", [DOUBLE, DOUBLE], DOUBLE, ([a, b]) => a - b),
  overload("*", [DOUBLE, DOUBLE], DOUBLE, ([a, b]) => a * b),
  overload("/", [DOUBLE, DOUBLE], DOUBLE, ([a, b]) => a / b),
  overload("-", [INT], INT, ([a]) => checkedInt(-a)),
  overload("-", [DOUBLE], DOUBLE, ([a]) => -a),
];
