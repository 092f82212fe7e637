import { spawn } from "node:child_process";
import { once } from "node:events";
import { ratio, rounds } from "../figures.ts";
import { reviewWith, STRANGER } from "../identity-rule.ts";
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
  const rawPath = built.pathOf("kubefleet-reserved-resources");
  const agent = { username: "system:serviceaccount:fleet-system:hub-agent", groups: ["system:serviceaccounts"] };
  const from = (userInfo) => reviewWith(() => ({ namespace: "fleet-system", userInfo }));
  const allowed = { rawPath, body: from(agent), expected: '"allowed":true' };
  const floor = { ...allowed, handler: program("bare-handler.mjs") };
  const handler = built.bundle("admission");
  const sides = {
    allow: { ...allowed, handler },
    denial: { rawPath, handler, body: from(STRANGER), expected: "is not allowed to CREATE" },
    floor,
    "floor again": floor,
  };
  const results = await rounds(41, sides, firstVerdict);
  for (const side of ["allow", "denial"]) {
    yield ratio(`Process start to first ${side}, over the floor`, results, [side, "floor"], {
      unit: "ms",
      atMost: 1.5,
    });
  }
}
