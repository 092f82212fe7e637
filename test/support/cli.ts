import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const BIN = `${ROOT}infra/bin/belay.js`;
// Never the kubeconfig of whoever runs the tests.
const environment = (env) => ({ ...process.env, KUBECONFIG: "/dev/null/none", KUBERNETES_SERVICE_HOST: "", ...env });

/** Runs a program to its end. Never rejects. */
export function run(program, args, { input = "", env, ...options } = {}) {
  return new Promise((resolve) => {
    const child = execFile(
      program,
      args,
      { maxBuffer: 2 ** 28, env: environment(env), ...options },
      (error, stdout, stderr) => resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    child.stdin.on("error", () => undefined).end(input);
  });
}

export const belay = (args, options) => run(process.execPath, [BIN, ...args], options);

/** Starts `belay dev`, and resolves once it is ready. It is stopped after the test. */
export async function startDev(args, { bin = BIN, env, ...options } = {}) {
  const child = spawn(process.execPath, [bin, "dev", ...args], { env: environment(env), ...options });
  const exited = once(child, "close");
  const dev = {
    stdout: "",
    stderr: "",
    closeOutput: () => child.stdout.destroy(),
    async stop(signal = "SIGINT") {
      child.kill(signal);
      return (await exited)[0];
    },
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].on("data", (chunk) => {
      dev[stream] += chunk;
    });
  }
  onTestFinished(() => dev.stop());
  await expect.poll(() => /^ready/m.test(dev.stdout) || child.exitCode !== null, { timeout: 100_000 }).toBe(true);
  if (child.exitCode !== null) throw new Error(`belay dev exited with ${child.exitCode}: ${dev.stderr}`);
  return dev;
}
