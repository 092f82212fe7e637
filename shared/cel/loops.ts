import { fail } from "./errors.ts";
import { type Frame, type Step, settle, truth } from "./frame.ts";
import { sortedBy } from "./library/lists.ts";
import type { Loop } from "./syntax.ts";
import { BuiltMap, LIST, type List, MAP, OPTIONAL, Optional, typeName, type Value } from "./values.ts";

interface Parts {
  readonly over: Step;
  readonly filter: Step | undefined;
  readonly body: Step;
  /** Where its variables are among the frame's locals. */
  readonly slot: number;
}

function optionalStep(flat: boolean, { over, body, slot }: Parts): Step {
  return (frame) => {
    const optional = over(frame);
    if (!OPTIONAL.is(optional)) return fail(`no such overload: expected an optional, found ${typeName(optional)}`);
    if (optional.value === undefined) return optional;
    frame.locals[slot] = optional.value;
    const result = body(frame);
    return flat ? result : new Optional(result);
  };
}

/** Evaluates a macro that binds variables. */
export function loopStep({ macro, names }: Loop, parts: Parts): Step {
  if (macro === "optMap" || macro === "optFlatMap") return optionalStep(macro === "optFlatMap", parts);
  const { over, filter, body, slot } = parts;

  return (frame: Frame): Value => {
    const { meter, locals } = frame;
    const range = over(frame);
    const map = MAP.is(range) ? range : undefined;
    const items: List = map?.keys() ?? (LIST.is(range) ? range : fail(`cannot iterate over ${typeName(range)}`));
    const keyAt = (item: Value, index: number): Value => (map ? item : BigInt(index));
    const bind = (item: Value, index: number): void => {
      meter.spend(1);
      locals[slot] = names.length === 1 ? item : keyAt(item, index);
      if (names.length === 2) locals[slot + 1] = map ? (map.get(item) ?? null) : item;
    };
    const apply = (item: Value, index: number): Value => {
      bind(item, index);
      return body(frame);
    };
    const forEach = (use: (result: Value, item: Value, index: number) => void): void => {
      items.forEach((item, index) => {
        bind(item, index);
        if (!filter || truth(filter(frame))) use(body(frame), item, index);
      });
    };

    switch (macro) {
      case "all":
      case "exists":
        return settle(items, macro === "exists", meter, apply);
      case "exists_one":
      case "existsOne":
        return items.filter((item, index) => truth(apply(item, index))).length === 1;
      case "sortBy":
        return map ? fail("no such overload: sortBy of a map") : sortedBy(items, items.map(apply), meter);
      case "filter":
      case "map":
      case "transformList": {
        const list: Value[] = [];
        forEach((result, item) => {
          if (macro === "filter" && !truth(result)) return;
          meter.allocateItems(1);
          list.push(macro === "filter" ? item : result);
        });
        return list;
      }
      case "transformMap":
      case "transformMapEntry": {
        const built = new BuiltMap();
        const insert = (key: Value, value: Value): void => {
          if (built.has(key)) fail("insert failed: the key already exists");
          meter.allocateEntries(1);
          built.set(key, value);
        };
        forEach((result, item, index) => {
          if (macro === "transformMap") insert(keyAt(item, index), result);
          else if (!MAP.is(result)) fail(`no such overload: expected a map, found ${typeName(result)}`);
          else for (const key of result.keys()) insert(key, result.get(key) ?? null);
        });
        return built;
      }
    }
  };
}
