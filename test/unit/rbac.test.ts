import { describe, expect, test } from "vitest";
import rbac from "../../shared/packs/rbac/index.ts";
import { askPack, requestFor } from "../support/ask-pack.ts";

const admin = { username: "terraform", groups: ["system:masters"] };
const user = (name) => ({ kind: "User", name });
const stored = (name) => ({ ...user(name), apiGroup: "rbac.authorization.k8s.io" });

function binding(subjects, intent = undefined, metadata = {}) {
  const annotation = typeof intent === "string" ? intent : JSON.stringify(intent);
  return {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "RoleBinding",
    metadata: {
      name: "b",
      namespace: "web",
      annotations: { ...(intent !== undefined && { "belay.dev/subjects": annotation }) },
      ...metadata,
    },
    subjects,
  };
}

const ask = (before, after, options = {}, who = admin) => askPack(rbac, options, requestFor(who, before, after));
const denial = async (...args) => (await ask(...args)).status?.message;

describe("a binding that declares its subjects", () => {
  test("is denied when the result differs, naming who is extra and who is missing", async () => {
    expect(await denial(null, binding([stored("b"), stored("c")], [user("b"), user("d")]))).toBe(
      "the subjects differ from the annotation belay.dev/subjects; extra: User c; missing: User d",
    );
  });

  test.each([
    ["order and apiGroup", [stored("a"), stored("b")], [user("b"), user("a")]],
    ["a namespace on a User", [{ ...stored("a"), namespace: "default" }], [user("a")]],
    ["duplicates", [stored("a"), stored("a")], [user("a")]],
    [
      "an account's implied namespace",
      [{ kind: "ServiceAccount", name: "ci" }],
      [{ kind: "ServiceAccount", name: "ci", namespace: "web" }],
    ],
    ["an absent list", undefined, []],
  ])("is compared without regard to %s", async (_, subjects, intent) => {
    expect((await ask(null, binding(subjects, intent))).allowed).toBe(true);
  });

  test.each([
    [{ kind: "Group", name: "a" }, user("a"), "extra: Group a"],
    [stored("A"), user("a"), "extra: User A"],
    [
      { kind: "ServiceAccount", name: "ci", namespace: "x" },
      { kind: "ServiceAccount", name: "ci" },
      "missing: ServiceAccount web/ci",
    ],
  ])("tells %j from %j", async (subject, intended, named) => {
    expect(await denial(null, binding([subject], [intended]))).toContain(named);
  });

  test.each(["", "alice", "null", "{}", '[{"kind":"user","name":"a"}]', '[{"kind":"User","name":"a","ns":"x"}]'])(
    "is denied when the annotation is %j",
    async (intent) => {
      expect(await denial(null, binding([], intent))).toContain("must be a JSON array of subjects");
    },
  );

  test("is checked when only the annotation, or only the subjects, change", async () => {
    const right = binding([stored("a")], [user("a")]);
    expect(await denial(right, binding([stored("a")], []))).toContain("extra: User a");
    expect(await denial(right, binding(undefined, [user("a")]))).toContain("missing: User a");
  });

  test("can be relabelled, lose its annotation and be deleted even while it is wrong", async () => {
    const wrong = binding([stored("a")], [user("b")]);
    for (const after of [binding([stored("a")], [user("b")], { labels: { x: "y" } }), binding([stored("a")]), null]) {
      expect((await ask(wrong, after)).allowed).toBe(true);
    }
  });

  test("does not stop Belay's own writes", async () => {
    const belay = { username: "role", groups: ["belay:reconcile"] };
    expect((await ask(null, binding([stored("a")], []), {}, belay)).allowed).toBe(true);
  });

  test("gets a short denial however many subjects differ", async () => {
    const crowd = Array.from({ length: 20_000 }, (_, index) => stored(`u${index}`));
    expect(await denial(null, binding(crowd, []))).toMatch(/User u19 and 19980 more$/);
  });
});

describe("requireIntent", () => {
  const options = { requireIntent: { matchLabels: { by: "terraform" } } };
  const labels = { by: "terraform" };

  test("refuses a matching binding without the annotation, and no other", async () => {
    expect(await denial(null, binding([stored("a")], undefined, { labels }), options)).toContain(
      "must list its subjects",
    );
    expect((await ask(null, binding([stored("a")], [user("a")], { labels }), options)).allowed).toBe(true);
    expect((await ask(null, binding([stored("a")]), options)).allowed).toBe(true);
    expect((await ask(null, binding([stored("a")], undefined, { labels }))).allowed).toBe(true);
  });

  test("refuses to let the annotation be removed", async () => {
    const response = await ask(binding([], [], { labels }), binding([], undefined, { labels }), options);
    expect(response.allowed).toBe(false);
  });

  test("lets an older binding lose a finalizer", async () => {
    const held = binding([stored("a")], undefined, { labels, finalizers: ["example.com/x"] });
    expect((await ask(held, binding([stored("a")], undefined, { labels }), options)).allowed).toBe(true);
  });

  test("lets the API server write its default bindings", async () => {
    const server = { username: "system:apiserver", groups: ["system:masters"] };
    expect((await ask(null, binding([stored("a")]), { requireIntent: {} }, server)).allowed).toBe(true);
    expect((await ask(null, binding([stored("a")]), { requireIntent: {} })).allowed).toBe(false);
  });
});

describe("warnings", () => {
  test("name a User with a namespace and each duplicate, on any binding", async () => {
    const accounts = [
      { kind: "ServiceAccount", name: "ci" },
      { kind: "ServiceAccount", name: "ci", namespace: "web" },
    ];
    expect(await ask(null, binding([{ ...stored("a"), namespace: "default" }, ...accounts]))).toMatchObject({
      allowed: true,
      warnings: ["a namespace on a User or Group has no effect: User a", "duplicate subjects: ServiceAccount web/ci"],
    });
  });

  test("are absent for a tidy binding, and for one with no subjects", async () => {
    for (const subjects of [[stored("a"), { kind: "Group", name: "a" }], undefined]) {
      expect(await ask(null, binding(subjects))).toEqual({ uid: "1", allowed: true });
    }
  });
});
