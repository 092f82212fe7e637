import { createHash } from "node:crypto";
import { range, ratio, rounds } from "../figures.ts";
import { ALLOWED, DENIED, reviewWith, startBelay, startFloor } from "../identity-rule.ts";
import { load } from "../load.ts";

/** A binding with as many subjects as make the review this long. */
function reviewOf(bytes) {
  const subject = (n) => ({ kind: "User", apiGroup: "rbac.authorization.k8s.io", name: `user-${100_000 + n}` });
  const more = Math.round((bytes - ALLOWED.body.length) / (JSON.stringify(subject(0)).length + 1));
  const body = reviewWith(({ object }) => ({
    object: { ...object, subjects: [...object.subjects, ...range(more).map(subject)] },
  }));
  return { ...ALLOWED, body };
}

async function medianTimes(count, sides) {
  const time =
    (ms) =>
    async ([server, review]) =>
      (await load(server, review, { ms })).p50;
  await rounds(1, sides, time(1500));
  return rounds(count, sides, time(100));
}

export async function* scale() {
  const clusters = range(999).map((n) => ({
    name: `cluster-${n}`,
    tokenSha256: [createHash("sha256").update(String(n)).digest("hex")],
  }));
  const one = await startBelay();
  const sides = {
    one: [one, ALLOWED],
    "one again": [await startBelay(), ALLOWED],
    "1,000 policies": [await startBelay({ others: 1000 }), ALLOWED],
    "1,000 clusters": [await startBelay({ clusters }), ALLOWED],
  };
  const times = await medianTimes(31, sides);
  // A server that found no guard would allow too, and sooner.
  for (const [server] of Object.values(sides)) await load(server, DENIED, { ms: 0 });
  for (const side of ["1,000 policies", "1,000 clusters"]) {
    yield ratio(`${side}: time over that with one`, times, [side, "one"], { unit: "µs", atMost: 1.1 });
  }

  const sizes = { "1.3 kB": 1, "13 kB": 10, "130 kB": 100, "1.3 MB": 1000 };
  const names = Object.keys(sizes);
  const bySize = await medianTimes(
    15,
    Object.fromEntries(names.map((name) => [name, [one, reviewOf(sizes[name] * ALLOWED.body.length)]])),
  );
  for (const [index, name] of names.slice(1).entries()) {
    yield ratio(`A review of ${name}: time over ${names[index]}`, bySize, [name, names[index]], {
      unit: "µs",
      atMost: 12,
    });
  }

  const floor = await startFloor();
  const bare = await medianTimes(
    15,
    Object.fromEntries(names.slice(-2).map((name) => [name, [floor, reviewOf(sizes[name] * ALLOWED.body.length)]])),
  );
  yield ratio("The floor, 1.3 MB: time over 130 kB", bare, ["1.3 MB", "130 kB"], { unit: "µs" });
}
