import fc from "fast-check";

export const SEEDED = { seed: 20261225, numRuns: 400 };

const WORDS = [
  "",
  ".",
  "..",
  "../..",
  "a/b",
  "a/../b",
  "%",
  "%2e%2e",
  "%2F",
  "a?watch=1",
  "a#b",
  "a,b=c",
  "a b",
  "\\",
  "\0",
  "a\r\nb",
  "\u001b[2J",
  "\ud800",
  "é",
  "*",
];
const KEYS = ["__proto__", "constructor", "prototype", "toString", "hasOwnProperty", "length", "then"];

/** Text that has a meaning in a path, a selector, a terminal or a JavaScript object. */
export const hostileText = fc.oneof(fc.constantFrom(...WORDS, ...KEYS), fc.string({ unit: "binary", maxLength: 8 }));

/** Made with fromEntries, so that `__proto__` is an own key, as JSON.parse makes it. */
export const { hostileJson } = fc.letrec((tie) => ({
  hostileJson: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, false, 0, -1, 1e300, 0.5),
    hostileText,
    fc.array(tie("hostileJson"), { maxLength: 3 }),
    fc.array(fc.tuple(hostileText, tie("hostileJson")), { maxLength: 3 }).map(Object.fromEntries),
  ),
}));

function pathsIn(value, path = []) {
  const children = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return [path, ...children.flatMap(([key, child]) => pathsIn(child, [...path, key]))];
}

function edited(value, [key, ...rest], edit) {
  if (key === undefined) return edit(value);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([name, child]) => [name, name === key ? edited(child, rest, edit) : child]);
  return Array.isArray(value) ? fields.map(([, child]) => child) : Object.fromEntries(fields);
}

/** A good document with a few parts replaced, removed or given one more key. Wholly random ones never get far. */
export function damaged(document) {
  const edit = fc.oneof(
    fc.oneof(hostileText, hostileJson, fc.constant(undefined)).map((value) => () => value),
    fc.tuple(hostileText, hostileJson).map(
      ([key, value]) =>
        (old) =>
          old?.constructor === Object ? { ...old, [key]: value } : old,
    ),
  );
  return fc
    .array(fc.tuple(fc.constantFrom(...pathsIn(document)), edit), { minLength: 1, maxLength: 3 })
    .map((edits) =>
      JSON.parse(JSON.stringify(edits.reduce((value, [path, one]) => edited(value, path, one), document) ?? null)),
    );
}
