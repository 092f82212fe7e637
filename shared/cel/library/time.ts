import { fail } from "../errors.ts";
import type { Meter } from "../meter.ts";
import { checkedInt, DURATION, INT, type Opaque, STRING, TIMESTAMP } from "../values.ts";
import { doubleText } from "./conversions.ts";
import { type Overload, overload, scanning } from "./overload.ts";

const MILLISECOND = 1_000_000n;
const SECOND = 1000n * MILLISECOND;
const MINUTE = 60n * SECOND;
const HOUR = 60n * MINUTE;
const UNITS: Readonly<Record<string, bigint>> = {
  ns: 1n,
  us: 1000n,
  µs: 1000n,
  μs: 1000n,
  ms: MILLISECOND,
  s: SECOND,
  m: MINUTE,
  h: HOUR,
};
const [YEAR_1, YEAR_10000] = [-62_135_596_800n * SECOND, 253_402_300_800n * SECOND];
const ZONE_STEPS = 500;

const duration = (nanos: bigint): Opaque<bigint> => DURATION.of(checkedInt(nanos));

function timestamp(nanos: bigint): Opaque<bigint> {
  return nanos >= YEAR_1 && nanos < YEAR_10000 ? TIMESTAMP.of(nanos) : fail("timestamp overflow");
}

function floorTo(nanos: bigint, unit: bigint): bigint {
  return nanos / unit - (nanos % unit < 0n ? 1n : 0n);
}

function parseDuration(text: string): Opaque<bigint> {
  const unsigned = text.replace(/^[+-]/, "");
  const parts = [...unsigned.slice(0, 256).matchAll(/(?=\.?\d)(\d*)(?:\.(\d*))?([nuµμm]?s|m|h)/gy)];
  const whole = unsigned === "0" || (parts.length > 0 && parts.map(([part]) => part).join("") === unsigned);
  if (!whole) fail("invalid duration: write it as in 1h30m");
  const nanos = parts.reduce(
    (total, [, digits = "", fraction = "", unit = ""]) =>
      total + (BigInt(digits + fraction) * (UNITS[unit] ?? 0n)) / 10n ** BigInt(fraction.length),
    0n,
  );
  return duration(text.startsWith("-") ? -nanos : nanos);
}

export function isDate(text: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text) === true;
}

function parseTimestamp(text: string): Opaque<bigint> {
  const [, date = "", clock, fraction = "", zone] =
    /^(.{10})T((?:[01]\d|2[0-3]):\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:\d\d)$/.exec(text) ?? [];
  const milliseconds = isDate(date) ? Date.parse(`${date}T${clock}${zone}`) : Number.NaN;
  if (Number.isNaN(milliseconds)) fail("invalid timestamp: write it as in 2027-03-01T00:00:00Z");
  return timestamp(BigInt(milliseconds) * MILLISECOND + BigInt(fraction.slice(0, 9).padEnd(9, "0")));
}

export function durationText(nanos: bigint): string {
  const seconds = Number(nanos / SECOND) + Number(nanos % SECOND) / 1e9;
  return `${doubleText(seconds).includes("e-") ? seconds.toFixed(9).replace(/0+$/, "") : seconds}s`;
}

export function timestampText(nanos: bigint): string {
  const seconds = floorTo(nanos, SECOND);
  const fraction = `.${String(nanos - seconds * SECOND).padStart(9, "0")}`.replace(/\.?0*$/, "");
  return `${new Date(Number(seconds) * 1000).toISOString().slice(0, 19)}${fraction}Z`;
}

function offsetText(zone: string, at: number, meter: Meter): string {
  if (zone.includes(":")) return zone;
  if (zone === "UTC" || zone === "") return "";
  meter.spend(ZONE_STEPS);
  try {
    return new Date(at).toLocaleString("en-US", { timeZone: zone, timeZoneName: "longOffset" }).replace(/.*GMT/, "");
  } catch {
    return fail("unknown time zone");
  }
}

/** A Date whose UTC fields are what a clock in `zone` shows. */
function wallClock(nanos: bigint, zone: string, meter: Meter): Date {
  const at = Number(floorTo(nanos, MILLISECOND));
  const offset = /^(?:([+-]?)(\d\d?):(\d\d?)(?::(\d\d))?)?$/.exec(offsetText(zone, at, meter));
  const [, sign, hours = 0, minutes = 0, seconds = 0] = offset ?? fail("unknown time zone");
  return new Date(at + (sign === "-" ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)));
}

const CLOCK_FIELDS: Readonly<Record<string, (date: Date) => number>> = {
  ".getFullYear": (date) => date.getUTCFullYear(),
  ".getMonth": (date) => date.getUTCMonth(),
  ".getDate": (date) => date.getUTCDate(),
  ".getDayOfMonth": (date) => date.getUTCDate() - 1,
  ".getDayOfWeek": (date) => date.getUTCDay(),
  ".getDayOfYear": (date) => (date.getTime() - new Date(date).setUTCMonth(0, 1)) / 864e5,
  ".getHours": (date) => date.getUTCHours(),
  ".getMinutes": (date) => date.getUTCMinutes(),
  ".getSeconds": (date) => date.getUTCSeconds(),
  ".getMilliseconds": (date) => date.getUTCMilliseconds(),
};

export const time: readonly Overload[] = [
  scanning("duration", [STRING], DURATION, ([text]) => parseDuration(text)),
  overload("duration", [DURATION], DURATION, ([same]) => same),
  scanning("timestamp", [STRING], TIMESTAMP, ([text]) => parseTimestamp(text)),
  overload("timestamp", [INT], TIMESTAMP, ([seconds]) => timestamp(seconds * SECOND)),
  overload("timestamp", [TIMESTAMP], TIMESTAMP, ([same]) => same),
  overload("int", [TIMESTAMP], INT, ([{ data }]) => floorTo(data, SECOND)),
  overload("int", [DURATION], INT, ([{ data }]) => data),
  overload("string", [TIMESTAMP], STRING, ([{ data }]) => timestampText(data)),
  overload("string", [DURATION], STRING, ([{ data }]) => durationText(data)),
  overload("+", [DURATION, DURATION], DURATION, ([a, b]) => duration(a.data + b.data)),
  overload("+", [TIMESTAMP, DURATION], TIMESTAMP, ([a, b]) => timestamp(a.data + b.data)),
  overload("+", [DURATION, TIMESTAMP], TIMESTAMP, ([a, b]) => timestamp(a.data + b.data)),
  overload("-", [DURATION, DURATION], DURATION, ([a, b]) => duration(a.data - b.data)),
  overload("-", [TIMESTAMP, TIMESTAMP], DURATION, ([a, b]) => duration(a.data - b.data)),
  overload("-", [TIMESTAMP, DURATION], TIMESTAMP, ([a, b]) => timestamp(a.data - b.data)),
  ...Object.entries({
    ".getHours": HOUR,
    ".getMinutes": MINUTE,
    ".getSeconds": SECOND,
    ".getMilliseconds": MILLISECOND,
  }).map(([name, unit]) => overload(name, [DURATION], INT, ([{ data }]) => data / unit)),
  ...Object.entries(CLOCK_FIELDS).flatMap(([name, field]) => [
    overload(name, [TIMESTAMP], INT, ([{ data }], meter) => BigInt(field(wallClock(data, "UTC", meter)))),
    scanning(name, [TIMESTAMP, STRING], INT, ([{ data }, zone], meter) => BigInt(field(wallClock(data, zone, meter)))),
  ]),
];
