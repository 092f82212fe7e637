import { fail } from "../errors.ts";
import { ANY, BOOL, BYTES, LIST, MAP, OPTIONAL, Opaque, Optional, type Value } from "../values.ts";
import { type Overload, overload } from "./overload.ts";

function isZero(value: Value): boolean {
  if (LIST.is(value) || BYTES.is(value)) return value.length === 0;
  if (MAP.is(value)) return value.keys().length === 0;
  if (value instanceof Opaque) return /^uint$|Duration$/.test(value.type) && value.identity === 0n;
  return !value && !Number.isNaN(value);
}

export const optionals: readonly Overload[] = [
  overload("optional.of", [ANY], OPTIONAL, ([value]) => new Optional(value)),
  overload("optional.ofNonZeroValue", [ANY], OPTIONAL, ([value]) => new Optional(isZero(value) ? undefined : value)),
  overload("optional.none", [], OPTIONAL, () => new Optional(undefined)),
  overload(".hasValue", [OPTIONAL], BOOL, ([{ value }]) => value !== undefined),
  overload(".value", [OPTIONAL], ANY, ([{ value }]) =>
    value === undefined ? fail("optional.none() dereference") : value,
  ),
  // The compiler evaluates the second argument of these two only where it is needed.
  overload(".or", [OPTIONAL, OPTIONAL], OPTIONAL, ([first, second]) => (first.value === undefined ? second : first)),
  overload(".orValue", [OPTIONAL, ANY], ANY, ([{ value }, fallback]) => (value === undefined ? fallback : value)),
  overload(".first", [LIST], OPTIONAL, ([list]) => new Optional(list[0])),
  overload(".last", [LIST], OPTIONAL, ([list]) => new Optional(list.at(-1))),
  ...["optional.unwrap", ".unwrapOpt"].map((name) =>
    overload(name, [LIST], LIST, ([list], meter) => {
      meter.allocateItems(list.length);
      return list
        .map((item) => (OPTIONAL.is(item) ? item.value : fail("no such overload: an item is not an optional")))
        .filter((value) => value !== undefined);
    }),
  ),
];
