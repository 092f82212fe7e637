import { order } from "../compare.ts";
import { fail } from "../errors.ts";
import { BOOL, INT, type Opaque, opaqueType, STRING } from "../values.ts";
import { type Overload, overload, scanning } from "./overload.ts";

interface Version {
  readonly numbers: readonly bigint[];
  readonly prerelease: readonly (bigint | string)[];
}

const SEMVER = opaqueType<Version>("kubernetes.Semver", ({ numbers, prerelease }) =>
  [...numbers, ...prerelease].join(),
);
const MAX_LENGTH = 256;
const NUMBER = /^(0|[1-9]\d*)$/;
const VERSION = /^(\d+\.\d+\.\d+)(?:-([a-z\d-]+(?:\.[a-z\d-]+)*))?(?:\+[a-z\d-]+(?:\.[a-z\d-]+)*)?$/i;

/** Drops a `v` and leading zeros, and supplies a missing minor and patch. */
function normalised(text: string): string {
  const parts = text.replace(/^v/, "").split(".");
  if (parts.length < 3 && /[+-]/.test(parts.at(-1) ?? "")) return text;
  const [major, minor = "0", patch = "0"] = parts.map((part) => part.replace(/^0+(?=\d)/, ""));
  return [major, minor, patch, ...parts.slice(3)].join(".");
}

function tryVersion(text: string, normalise = false): Opaque<Version> | undefined {
  const parts = text.length > MAX_LENGTH ? null : VERSION.exec(normalise ? normalised(text) : text);
  if (!parts) return undefined;
  const [numbers = [], prerelease = []] = [parts[1]?.split("."), parts[2]?.split(".")];
  const numeric = [...numbers, ...prerelease].filter((part) => /^\d+$/.test(part));
  if (!numeric.every((part) => NUMBER.test(part) && BigInt(part) < 2n ** 64n)) return undefined;
  return SEMVER.of({
    numbers: numbers.map(BigInt),
    prerelease: prerelease.map((part) => (NUMBER.test(part) ? BigInt(part) : part)),
  });
}

function orderParts(a: Version["prerelease"], b: Version["prerelease"]): number {
  for (const [index, part] of a.entries()) {
    const other = b[index];
    if (other === undefined) break;
    if (part !== other) return typeof part === typeof other ? order(part, other) : order(typeof part, typeof other);
  }
  return order(a.length, b.length);
}

function precedence({ data: a }: Opaque<Version>, { data: b }: Opaque<Version>): number {
  const released = order(Number(a.prerelease.length === 0), Number(b.prerelease.length === 0));
  return orderParts(a.numbers, b.numbers) || released || orderParts(a.prerelease, b.prerelease);
}

export const semver: readonly Overload[] = [
  scanning("semver", [STRING], SEMVER, (args) => tryVersion(...args) ?? fail("invalid semantic version")),
  scanning("semver", [STRING, BOOL], SEMVER, (args) => tryVersion(...args) ?? fail("invalid semantic version")),
  scanning("isSemver", [STRING], BOOL, (args) => tryVersion(...args) !== undefined),
  scanning("isSemver", [STRING, BOOL], BOOL, (args) => tryVersion(...args) !== undefined),
  overload(".isLessThan", [SEMVER, SEMVER], BOOL, (args) => precedence(...args) < 0),
  overload(".isGreaterThan", [SEMVER, SEMVER], BOOL, (args) => precedence(...args) > 0),
  overload(".compareTo", [SEMVER, SEMVER], INT, (args) => BigInt(precedence(...args))),
  ...[".major", ".minor", ".patch"].map((name, index) =>
    overload(name, [SEMVER], INT, ([{ data }]) => BigInt.asIntN(64, data.numbers[index] ?? 0n)),
  ),
];
