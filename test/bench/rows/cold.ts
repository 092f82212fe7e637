import { spawn } from "node:child_process";
import { once } from "node:events";
import { INTENT } from "../../../shared/packs/rbac/binding.ts";
import { ratio, rounds } from "../figures.ts";
import { reviewWith } from "../identity-rule.ts";
import { ALL_PACKS, build, TOKEN_HASH } from "../project.ts";
import { program } from "../scratch.ts";

async function firstVerdict({ handler, rawPath, body, expected }) {
  const event = { rawPath, rawQueryString: "timeout=10s", requestContext: { http: { method: "POST" } }, body };
  const args = [program("first-verdict.mjs"), handler, JSON.stringify(event)];
  const env = { TOKEN_HASH, BELAY_STACK: "bench" };
  const started = performance.now();
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", "ignore", "inherit", "pipe"] });
  const closed = once(child, "close");
  const [reply] = await Promise.race([once(child.stdio[3], "data"), closed]);
  const ms = performance.now() - started;
  await closed;
  if (!String(reply).includes(expected)) throw new Error(`expected ${expected}, and got: ${reply}`);
  return ms;
}

export async function* cold() {
  const built = await build({ policies: ALL_PACKS });
  const handler = built.bundle("admission");
  // The same guard decides both: whether a binding's subjects are those that its annotation lists.
  const intending = (listed) => ({
    handler,
    rawPath: built.pathOf("rbac-subjects"),
    body: reviewWith(({ object }) => ({
      object: {
        ...object,
        metadata: { ...object.metadata, annotations: { [INTENT]: JSON.stringify(listed(object)) } },
      },
    })),
  });
  const allow = { ...intending(({ subjects }) => subjects), expected: '"allowed":true' };
  const denial = { ...intending(() => []), expected: "the subjects differ" };
  const floor = { ...allow, handler: program("bare-handler.mjs") };
  const sides = { allow, denial, floor, "floor again": floor };
  const results = await rounds(41, sides, firstVerdict);
  for (const side of ["allow", "denial"]) {
    yield ratio(`Process start to first ${side}, over the floor`, results, [side, "floor"], {
      unit: "ms",
      atMost: 1.5,
    });
  }
}
