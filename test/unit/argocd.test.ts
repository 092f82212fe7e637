import { describe, expect, test } from "vitest";
import { anyOf } from "../../shared/packs/argocd/glob.ts";
import { projectOf } from "../support/project.ts";

const NAMES = ["a", "b", "d", "a-1", "test", "test-namespace-1", "my-test"];

describe("Argo CD's globs", () => {
  test.each([
    ["test", ["test"]],
    ["test*", ["test", "test-namespace-1"]],
    ["*", NAMES],
    ["?", ["a", "b", "d"]],
    ["[a-c]", ["a", "b"]],
    ["[!a]", ["b", "d"]],
    ["[ad]", ["a", "d"]],
    ["{a,my-*}", ["a", "my-test"]],
    ["{a{,-1},d}", ["a", "d", "a-1"]],
    ["TEST", []],
    ["te.t", []],
    ["a,b", []],
    ["\\*", []],
    ["[a", []],
    ["[c-a]", []],
    ["", []],
  ])("%j matches %j", (pattern, expected) => {
    expect(NAMES.filter(anyOf([pattern]))).toEqual(expected);
  });

  test("several give their union, whatever is wrong with one", () => {
    expect(NAMES.filter(anyOf(["[", "a", "my*"]))).toEqual(["a", "my-test"]);
  });

  test("one made for backtracking is answered", () => {
    expect(anyOf([`${"*a".repeat(30)}b`])("a".repeat(63))).toBe(false);
  });
});

test.each([
  [{ managedNamespaces: ["[a"] }, "is not a valid glob"],
  [{ clusterConfigNamespaces: ["team-*"] }, "must be the name of a namespace"],
  [{ clusterConfigNamespaces: ["argocd", "*"] }, "only as the first entry"],
])("the argocd pack refuses the options %j", async (options, why) => {
  await expect(projectOf([{ pack: "argocd", with: options }])).rejects.toThrow(why);
});
