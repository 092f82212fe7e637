import { readFileSync } from "node:fs";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { parseReview } from "../../shared/admission/review.ts";
import { usualRequest } from "../../shared/admission/usual-request.ts";
import { ROOT } from "../support/cli.ts";

const RECORDED = globSync("test/fixtures/reviews/*.json", { cwd: ROOT, absolute: true }).map((file) =>
  JSON.parse(readFileSync(file, "utf8")),
);
const VALUES = [undefined, null, "", "text", 7, true, [], ["text"], [7], {}, { metadata: 7 }];
const OPTIONAL = ["subResource", "requestSubResource", "uid", "extra", "unknown"];

/** The value with one field, down to `depth`, left out or replaced. */
function* variantsOf(value, depth) {
  if (depth === 0 || typeof value !== "object" || value === null || Array.isArray(value)) return;
  for (const key of new Set([...Object.keys(value), ...OPTIONAL])) {
    for (const other of [...VALUES, ...variantsOf(value[key], depth - 1)]) yield { ...value, [key]: other };
  }
}

function outcomeOf(apiVersion, request) {
  try {
    return parseReview(JSON.parse(JSON.stringify({ apiVersion, kind: "AdmissionReview", request }))).request;
  } catch ({ message, path }) {
    return { message, path };
  }
}

test("a recorded request with any one field changed is read, or refused, just as the schema alone would", () => {
  const named = RECORDED.map(({ request }) => request).filter(({ name }) => name);
  expect(named.filter((request) => usualRequest(request, () => true)).length).toBeGreaterThan(5);
  for (const request of [
    ...named,
    ...variantsOf(
      named.find(({ oldObject }) => oldObject),
      2,
    ),
  ]) {
    // Only the schema reads a v1beta1 review.
    expect(outcomeOf("admission.k8s.io/v1", request)).toStrictEqual(outcomeOf("admission.k8s.io/v1beta1", request));
  }
});
