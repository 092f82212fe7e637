import { NANOS, quantityNanos } from "../../kube/quantity.ts";
import { order } from "../compare.ts";
import { fail } from "../errors.ts";
import { BOOL, DOUBLE, INT, type Opaque, opaqueType, STRING } from "../values.ts";
import { type Overload, overload, scanning } from "./overload.ts";

interface Quantity {
  readonly nanos: bigint;
  /** Whether Kubernetes holds it as whole units. That depends on the spelling: `1000m` and `1.5Gi` are not. */
  readonly whole: boolean;
}

const QUANTITY = opaqueType<Quantity>("kubernetes.Quantity", ({ nanos }) => nanos);
const SCALES = "n  u  m     k  M  G  T  P  E";

function isSpeltWhole(text: string): boolean {
  const [, digits = "", fraction = "", suffix = ""] = /^[+-]?0*(\d*)\.?(\d*)(.*)$/.exec(text) ?? [];
  const length = (digits.length || 1) + fraction.length;
  if (suffix.endsWith("i")) return fraction === "" && length + 3 * ("KMGTPE".indexOf(suffix.charAt(0)) + 1) <= 14;
  const scale = suffix.length > 1 ? Number(suffix.slice(1)) : suffix ? SCALES.indexOf(suffix) - 9 : 0;
  return length <= 18 && scale >= fraction.length;
}

function parse(text: string): Opaque<Quantity> {
  const nanos = quantityNanos(text) ?? fail("invalid quantity: write it as in 500m or 1Gi");
  return QUANTITY.of({ nanos, whole: isSpeltWhole(text) });
}

function integerOf({ nanos, whole }: Quantity): bigint | undefined {
  const units = nanos / NANOS;
  return whole && BigInt.asIntN(64, units) === units ? units : undefined;
}

export const quantities: readonly Overload[] = [
  scanning("quantity", [STRING], QUANTITY, ([text]) => parse(text)),
  scanning("isQuantity", [STRING], BOOL, ([text]) => quantityNanos(text) !== undefined),
  overload("sign", [QUANTITY], INT, ([{ data }]) => BigInt(order(data.nanos, 0n))),
  overload(".isInteger", [QUANTITY], BOOL, ([{ data }]) => integerOf(data) !== undefined),
  overload(".asInteger", [QUANTITY], INT, ([{ data }]) => integerOf(data) ?? fail("cannot convert value to integer")),
  overload(".asApproximateFloat", [QUANTITY], DOUBLE, ([{ data }]) => Number(`${data.nanos}e-9`)),
  overload(".isLessThan", [QUANTITY, QUANTITY], BOOL, ([a, b]) => a.data.nanos < b.data.nanos),
  overload(".isGreaterThan", [QUANTITY, QUANTITY], BOOL, ([a, b]) => a.data.nanos > b.data.nanos),
  overload(".compareTo", [QUANTITY, QUANTITY], INT, ([a, b]) => BigInt(order(a.data.nanos, b.data.nanos))),
  ...Object.entries({ ".add": 1n, ".sub": -1n }).flatMap(([name, sign]) => [
    overload(name, [QUANTITY, QUANTITY], QUANTITY, ([{ data: a }, { data: b }]) =>
      QUANTITY.of({ nanos: a.nanos + sign * b.nanos, whole: a.whole && b.whole }),
    ),
    overload(name, [QUANTITY, INT], QUANTITY, ([{ data }, units]) =>
      QUANTITY.of({ nanos: data.nanos + sign * units * NANOS, whole: data.whole }),
    ),
  ]),
];
