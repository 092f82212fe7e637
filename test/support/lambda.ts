import { fork } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { unzipSync } from "fflate";
import { afterAll } from "vitest";
import { awsTools } from "./aws.ts";
import { folderWith } from "./project.ts";

const children = [];
afterAll(() => {
  for (const child of children) child.kill();
});

/** Unpacks a function's zip where no node_modules is in reach, and runs it on Node 24. `lines` is its JSON log. */
export function startLambda(zip, env = {}) {
  const files = Object.entries(unzipSync(zip)).map(([name, bytes]) => [name, Buffer.from(bytes)]);
  const folder = folderWith(Object.fromEntries(files));
  const child = fork(new URL("./lambda-host.mjs", import.meta.url), [join(folder, "index.mjs")], {
    execPath: join(awsTools, "node"),
    execArgv: [],
    env: { ...process.env, BELAY_STACK: "belay-test", ...env },
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });
  children.push(child);
  const lines = [];
  const waiting = [];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (text) => {
      const line = text.startsWith("{") ? JSON.parse(text) : { text };
      if (line.ended === undefined) lines.push(line);
      else if (line.error) waiting[line.ended].reject(new Error(line.error));
      else waiting[line.ended].resolve(line.reply);
    });
  }
  const invoke = (event, timeoutMs = 60_000) =>
    new Promise((resolve, reject) => child.send({ id: waiting.push({ resolve, reject }) - 1, event, timeoutMs }));
  return { folder, lines, invoke };
}

/** API Gateway's payload 2.0 for a review. */
export const httpEvent = (rawPath, review) => ({
  version: "2.0",
  rawPath,
  rawQueryString: "timeout=10s",
  requestContext: { http: { method: "POST" } },
  body: JSON.stringify(review),
  isBase64Encoded: false,
});

/** The AdmissionReview of a ConfigMap's creation. */
export const reviewOf = (metadata) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: {
    uid: `uid-${metadata.name}`,
    kind: { group: "", version: "v1", kind: "ConfigMap" },
    resource: { group: "", version: "v1", resource: "configmaps" },
    name: metadata.name,
    namespace: "default",
    operation: "CREATE",
    userInfo: { username: "alice", groups: [] },
    object: { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace: "default", ...metadata } },
  },
});
