import { expect, test } from "vitest";
import { belay } from "../support/cli.ts";
import { folderWith } from "../support/project.ts";

// Each of these would otherwise match no guard, and so read as allowed.
test.concurrent.each([
  [
    "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: Kube-System}}",
    [],
    "metadata.namespace: is not a valid namespace name",
  ],
  ["{apiVersion: v1, kind: Secret, metadata: {name: s}}", ["-n", "kube-system."], "is not a valid namespace name"],
  ["{apiVersion: admission.k8s.io/v1, kind: admissionreview, request: {}}", [], 'kind: must be "AdmissionReview"'],
  ["{apiVersion: apps/v1/beta, kind: Deployment, metadata: {name: d}}", [], "apiVersion: must be group/version, or v1"],
])("belay check refuses what no API server would take: %s %j", async (input, flags, message) => {
  const cwd = folderWith({ "belay.yaml": { policies: [{ pack: "kubefleet" }] } });
  expect(await belay(["check", "-", ...flags], { cwd, input })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});
