import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import kubefleet from "../../shared/packs/kubefleet/index.ts";
import { askPack } from "../support/ask-pack.ts";

const file = new URL("../../../shared/data/fleet-cases.json", import.meta.url);
const cases = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;

describe("Fleet's guard rail cases", () => {
  test.skipIf(!cases)("../shared/data/fleet-cases.json has allows, and denials with their messages", () => {
    expect(cases.some(({ allowed }) => allowed)).toBe(true);
    expect(cases.some(({ allowed, message }) => !allowed && message)).toBe(true);
  });

  for (const { name, with: options, existing, request, allowed, message } of cases ?? []) {
    test(name, async () => {
      const response = await askPack(kubefleet, options, request, { existing });
      expect(response.allowed).toBe(allowed);
      if (!allowed)
        expect(response.status).toEqual({ code: 403, reason: "Forbidden", message: message ?? expect.any(String) });
    });
  }
});
