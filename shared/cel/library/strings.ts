import { fail } from "../errors.ts";
import type { Meter } from "../meter.ts";
import { BOOL, BYTES, INT, LIST, type List, MAP, STRING } from "../values.ts";
import { type Overload, overload, scanning } from "./overload.ts";

const SURROGATE = /[\ud800-\udbff]/;

// CEL counts code points, and JavaScript UTF-16 units.
function size(text: string): number {
  if (!SURROGATE.test(text)) return text.length;
  let count = 0;
  for (const _ of text) count++;
  return count;
}

function unitAt(text: string, position: bigint): number {
  if (position < 0 || position > size(text)) fail("index out of range");
  if (!SURROGATE.test(text)) return Number(position);
  let unit = 0;
  for (let left = Number(position); left > 0; left--) unit += (text.codePointAt(unit) ?? 0) > 0xffff ? 2 : 1;
  return unit;
}

function positionAt(text: string, unit: number): bigint {
  return BigInt(unit < 0 ? -1 : size(text.slice(0, unit)));
}

function substring(text: string, start: bigint, end: bigint): string {
  return start > end ? fail("invalid substring range") : text.slice(unitAt(text, start), unitAt(text, end));
}

function search(text: string, part: string, from: bigint, backwards: boolean, meter: Meter): bigint {
  if (part === "") return from;
  if (from >= size(text)) return -1n;
  const unit = unitAt(text, from);
  if (!backwards) return positionAt(text, text.indexOf(part, unit));
  // Unlike indexOf, this may compare all of `part` at each place.
  meter.spend((text.length * part.length) / 1000);
  return positionAt(text, text.lastIndexOf(part, unit));
}

/** At most `limit` pieces, of which the last is the rest. A negative limit is none. */
function split(text: string, separator: string, limit: bigint, meter: Meter): string[] {
  const pieces: string[] = [];
  if (limit === 0n || (text === "" && separator === "")) return pieces;
  let start = 0;
  while (pieces.length + 1 !== Number(limit)) {
    const end = separator ? text.indexOf(separator, start) : start + ((text.codePointAt(start) ?? 0) > 0xffff ? 2 : 1);
    if (end < 0 || end >= text.length) break;
    meter.allocateItems(1);
    pieces.push(text.slice(start, end));
    start = end + separator.length;
  }
  return [...pieces, text.slice(start)];
}

export function join(list: List, separator: string, meter: Meter): string {
  const texts = list.map((item) => (typeof item === "string" ? item : fail("join: an item is not a string")));
  meter.spend(texts.length / 10);
  meter.allocateText(texts.reduce((total, text) => total + text.length + separator.length, 0));
  return texts.join(separator);
}

function replace(text: string, old: string, replacement: string, limit: bigint, meter: Meter): string {
  if (limit === 0n) return text;
  if (old !== "") return join(split(text, old, limit < 0n ? limit : limit + 1n, meter), replacement, meter);
  const closed = limit < 0n || limit > size(text);
  return join(
    ["", ...split(text, "", limit, meter), ...(closed && text ? [""] : []), ...(text ? [] : [""])],
    replacement,
    meter,
  );
}

const isSpace = (character: string): boolean => /\p{White_Space}/u.test(character);

/** Go's TrimSpace, which differs from JavaScript's on U+0085 and U+FEFF. */
function trim(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && isSpace(text.charAt(start))) start++;
  while (end > start && isSpace(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

const ESCAPES = new Map([...'\x07\b\f\n\r\t\v\\"'].map((character, at) => [character, `\\${'abfnrtv\\"'.charAt(at)}`]));

export function quote(text: string, meter: Meter): string {
  meter.allocateText(2 * text.length);
  return `"${text.replace(/[\p{Cc}\\"]/gu, (character) => ESCAPES.get(character) ?? character)}"`;
}

function recase(name: string, letters: RegExp, change: (run: string) => string): Overload {
  return overload(name, [STRING], STRING, ([text], meter) => {
    meter.allocateText(text.length);
    return text.replace(letters, change);
  });
}

export const strings: readonly Overload[] = [
  ...["size", ".size"].flatMap((name) => [
    overload(name, [LIST], INT, ([list]) => BigInt(list.length)),
    overload(name, [MAP], INT, ([map]) => BigInt(map.keyList().length)),
    overload(name, [BYTES], INT, ([bytes]) => BigInt(bytes.length)),
    overload(name, [STRING], INT, ([text], meter) => {
      meter.spend(text.length / 50);
      return BigInt(size(text));
    }),
  ]),
  scanning(".contains", [STRING, STRING], BOOL, ([text, part]) => text.includes(part)),
  overload(".startsWith", [STRING, STRING], BOOL, ([text, part], meter) => {
    meter.spend(part.length / 10);
    return text.startsWith(part);
  }),
  overload(".endsWith", [STRING, STRING], BOOL, ([text, part], meter) => {
    meter.spend(part.length / 10);
    return text.endsWith(part);
  }),
  scanning(".charAt", [STRING, INT], STRING, ([text, at]) =>
    substring(text, at, at === BigInt(size(text)) ? at : at + 1n),
  ),
  scanning(".indexOf", [STRING, STRING], INT, ([text, part], meter) => search(text, part, 0n, false, meter)),
  scanning(".indexOf", [STRING, STRING, INT], INT, (args, meter) => search(...args, false, meter)),
  scanning(".lastIndexOf", [STRING, STRING], INT, ([text, part], meter) =>
    search(text, part, BigInt(part ? Math.max(size(text) - 1, 0) : size(text)), true, meter),
  ),
  scanning(".lastIndexOf", [STRING, STRING, INT], INT, (args, meter) => search(...args, true, meter)),
  scanning(".substring", [STRING, INT], STRING, ([text, start]) => text.slice(unitAt(text, start))),
  scanning(".substring", [STRING, INT, INT], STRING, (args) => substring(...args)),
  scanning(".split", [STRING, STRING], LIST, (args, meter) => split(...args, -1n, meter)),
  scanning(".split", [STRING, STRING, INT], LIST, (args, meter) => split(...args, meter)),
  scanning(".replace", [STRING, STRING, STRING], STRING, (args, meter) => replace(...args, -1n, meter)),
  scanning(".replace", [STRING, STRING, STRING, INT], STRING, (args, meter) => replace(...args, meter)),
  scanning(".trim", [STRING], STRING, ([text]) => trim(text)),
  overload(".join", [LIST], STRING, ([list], meter) => join(list, "", meter)),
  overload(".join", [LIST, STRING], STRING, (args, meter) => join(...args, meter)),
  recase(".lowerAscii", /[A-Z]+/g, (run) => run.toLowerCase()),
  recase(".upperAscii", /[a-z]+/g, (run) => run.toUpperCase()),
  overload("strings.quote", [STRING], STRING, ([text], meter) => quote(text, meter)),
];
