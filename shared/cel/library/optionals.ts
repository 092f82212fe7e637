import { fail } from "../errors.ts";
import { ANY, BYTES, contentOf, DURATION, LIST, MAP, OPTIONAL, optionalOf, UINT, type Value } from "../values.ts";
import { type Overload, overload } from "./overload.ts";

function isZero(value: Value): boolean {
  if (LIST.is(value) || BYTES.is(value)) return value.length === 0;
  if (MAP.is(value)) return value.keyList().length === 0;
  if (UINT.is(value)) return value.value === 0n;
  if (DURATION.is(value)) return value.data === 0n;
  return !value && !Number.isNaN(value);
}

export const optionals: readonly Overload[] = [
  overload("optional.ofNonZeroValue", [ANY], OPTIONAL, ([value]) => optionalOf(isZero(value) ? undefined : value)),
  overload(".first", [LIST], OPTIONAL, ([list]) => optionalOf(list[0])),
  overload(".last", [LIST], OPTIONAL, ([list]) => optionalOf(list.at(-1))),
  ...["optional.unwrap", ".unwrapOpt"].map((name) =>
    overload(name, [LIST], LIST, ([list], meter) => {
      meter.allocateItems(list.length);
      return list
        .map((item) => (OPTIONAL.is(item) ? contentOf(item) : fail("no such overload: an item is not an optional")))
        .filter((value) => value !== undefined);
    }),
  ),
];
