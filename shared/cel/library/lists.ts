import { compare, equals, includes } from "../compare.ts";
import { fail } from "../errors.ts";
import type { Meter } from "../meter.ts";
import {
  ANY,
  BOOL,
  checkedInt,
  checkedUint,
  DOUBLE,
  DURATION,
  INT,
  LIST,
  type List,
  typeName,
  UINT,
  type Value,
} from "../values.ts";
import { type Overload, overload } from "./overload.ts";

/** Like `overload`, for a function that goes once through its list. */
const traversing: typeof overload = (name, params, result, run) =>
  overload(name, params, result, (args, meter) => {
    for (const arg of args) if (LIST.is(arg)) meter.spend(arg.length);
    return run(args, meter);
  });

export function sortedBy(items: List, keys: List, meter: Meter): List {
  if (new Set(keys.map(typeName)).size > 1) fail("list elements must have the same type");
  meter.allocateItems(items.length);
  meter.spend(items.length * Math.log2(items.length + 1));
  return items
    .map((item, index) => ({ item, key: keys[index] ?? null }))
    .sort((a, b) => compare(a.key, b.key, meter))
    .map(({ item }) => item);
}

function extreme(list: List, sign: 1 | -1, meter: Meter): Value {
  if (list.length === 0) fail(`${sign > 0 ? "max" : "min"} called on empty list`);
  return list.reduce((best, item) => (compare(item, best, meter) * sign > 0 ? item : best));
}

function sum(list: List): Value {
  if (list.every(INT.is)) return list.reduce((a, b) => checkedInt(a + b), 0n);
  if (list.every(DOUBLE.is)) return list.reduce((a, b) => a + b);
  if (list.every(UINT.is)) return list.reduce((a, b) => checkedUint(a.value + b.value));
  if (list.every(DURATION.is)) return list.reduce((a, b) => DURATION.of(checkedInt(a.data + b.data)));
  return fail("cannot sum: the items must be numbers or durations, of one type");
}

function flatten(list: List, depth: bigint, meter: Meter): List {
  if (depth < 0n) fail("level must be non-negative");
  meter.allocateItems(list.length);
  return depth === 0n ? list : list.flatMap((item) => (LIST.is(item) ? flatten(item, depth - 1n, meter) : [item]));
}

function containsAll(list: List, items: List, meter: Meter): boolean {
  return items.every((item) => includes(list, item, meter));
}

export const lists: readonly Overload[] = [
  traversing(".isSorted", [LIST], BOOL, ([list], meter) =>
    list.every((item, index) => index === 0 || compare(list[index - 1] ?? null, item, meter) <= 0),
  ),
  traversing(".sum", [LIST], ANY, ([list]) => sum(list)),
  traversing(".min", [LIST], ANY, ([list], meter) => extreme(list, -1, meter)),
  traversing(".max", [LIST], ANY, ([list], meter) => extreme(list, 1, meter)),
  traversing(".indexOf", [LIST, ANY], INT, ([list, value], meter) =>
    BigInt(list.findIndex((item) => equals(item, value, meter))),
  ),
  traversing(".lastIndexOf", [LIST, ANY], INT, ([list, value], meter) =>
    BigInt(list.findLastIndex((item) => equals(item, value, meter))),
  ),
  overload(".slice", [LIST, INT, INT], LIST, ([list, start, end], meter) => {
    if (start < 0n || start > end || end > list.length) fail("cannot slice: the range is not within the list");
    meter.allocateItems(Number(end - start));
    return list.slice(Number(start), Number(end));
  }),
  overload(".flatten", [LIST], LIST, ([list], meter) => flatten(list, 1n, meter)),
  overload(".flatten", [LIST, INT], LIST, (args, meter) => flatten(...args, meter)),
  overload(".sort", [LIST], LIST, ([list], meter) => sortedBy(list, list, meter)),
  overload(".reverse", [LIST], LIST, ([list], meter) => {
    meter.allocateItems(list.length);
    return list.toReversed();
  }),
  overload(".distinct", [LIST], LIST, ([list], meter) => {
    meter.allocateItems(list.length);
    const distinct: Value[] = [];
    for (const item of list) if (!includes(distinct, item, meter)) distinct.push(item);
    return distinct;
  }),
  overload("lists.range", [INT], LIST, ([count], meter) => {
    const length = Math.max(0, Number(count));
    meter.allocateItems(length);
    return Array.from({ length }, (_, index) => BigInt(index));
  }),
  overload("sets.contains", [LIST, LIST], BOOL, ([a, b], meter) => containsAll(a, b, meter)),
  overload(
    "sets.equivalent",
    [LIST, LIST],
    BOOL,
    ([a, b], meter) => containsAll(a, b, meter) && containsAll(b, a, meter),
  ),
  traversing("sets.intersects", [LIST, LIST], BOOL, ([a, b], meter) => a.some((item) => includes(b, item, meter))),
];
