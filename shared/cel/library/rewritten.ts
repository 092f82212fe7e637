import { fail } from "../errors.ts";
import {
  ANY,
  BOOL,
  BuiltMap,
  contentOf,
  LIST,
  type List,
  MAP,
  mapOf,
  OPTIONAL,
  STRING,
  TYPE,
  typeName,
  type Value,
} from "../values.ts";
import { sortedBy } from "./lists.ts";
import { type Overload, overload, signature } from "./overload.ts";

function halves(pairs: List): (readonly [Value, Value])[] {
  return pairs.filter(LIST.is).map(([first = null, second = null]) => [first, second]);
}

/** What rewritten literals and comprehensions call. No expression can spell these names. */
export const rewritten: readonly Overload[] = [
  overload("@type", [STRING], TYPE, ([name]) => TYPE.of(name)),
  overload("@unknown", [STRING, LIST], ANY, ([name, args]) =>
    fail(`no such overload: ${signature(name, args.map(typeName))}`),
  ),
  overload("@map", [LIST, LIST, BOOL], MAP, ([keys, values, optional], meter) => {
    meter.allocateEntries(keys.length + 2);
    const map = new BuiltMap();
    for (const [index, written] of values.entries()) {
      const value = optional && OPTIONAL.is(written) ? contentOf(written) : written;
      if (value !== undefined) map.put(keys[index] ?? null, value);
    }
    return map;
  }),
  // cel-js would also loop over the JavaScript fields of any other value.
  overload("@range", [LIST], LIST, ([list]) => list),
  overload("@range", [MAP], LIST, ([map]) => map.keyList()),
  overload("@items", [LIST], LIST, ([list]) => list),
  overload("@content", [OPTIONAL], LIST, ([optional]) => [contentOf(optional)].filter((value) => value !== undefined)),
  overload("@pairs", [LIST], LIST, ([list], meter) => {
    meter.spend(list.length);
    return list.map((item, index) => [BigInt(index), item]);
  }),
  overload("@pairs", [MAP], LIST, ([map], meter) => {
    meter.spend(map.keyList().length);
    return map.keyList().map((key) => [key, map.get(key) ?? null]);
  }),
  overload("@fromPairs", [LIST], MAP, ([pairs], meter) => {
    meter.allocateEntries(pairs.length);
    return mapOf(halves(pairs));
  }),
  overload("@sortPairs", [LIST], LIST, ([pairs], meter) => {
    const keyed = halves(pairs);
    const [items, keys] = [keyed.map(([item]) => item), keyed.map(([, key]) => key)];
    return sortedBy(items, keys, meter);
  }),
  overload("@merge", [LIST], MAP, ([maps], meter) => {
    const merged = new BuiltMap();
    for (const map of maps) {
      if (!MAP.is(map)) return fail(`no such overload: expected a map, found ${typeName(map)}`);
      meter.allocateEntries(map.keyList().length);
      for (const key of map.keyList()) {
        if (merged.has(key)) fail("insert failed: the key already exists");
        merged.put(key, map.get(key) ?? null);
      }
    }
    return merged;
  }),
];
