import fc from "fast-check";
import { expect, test } from "vitest";
import { guardFinder } from "../../shared/admission/routes.ts";

const PLURALS = ["pods", "secrets", "services"];
const guardShape = fc.record({
  route: fc.constantFrom("r-0", "r-1"),
  rules: fc.array(fc.record({ plural: fc.constantFrom(...PLURALS, "*") }), { minLength: 1, maxLength: 3 }),
});

test("each guard of a route that may cover a request is found, once and in order; an unknown route has all", () => {
  const routes = fc.constantFrom("r-0", "r-1", "older-0", undefined);
  fc.assert(
    fc.property(
      fc.array(guardShape, { maxLength: 20, size: "max" }),
      fc.constantFrom(...PLURALS, "nodes", "*"),
      routes,
      (shapes, resource, route) => {
        const guards = shapes.map((shape, index) => ({ ...shape, index }));
        const mayCover = ({ rules }) => rules.some(({ plural }) => plural === resource || plural === "*");
        const routed = guards.filter((guard) => guard.route === route);
        const found = guardFinder(guards)({ resource: { resource } }, route);
        expect(found.filter(mayCover)).toEqual((routed.length > 0 ? routed : guards).filter(mayCover));
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test("a thousand guards on other resources are not tried", () => {
  const guards = Array.from({ length: 1000 }, (_, n) => ({ route: "r-0", rules: [{ plural: `things${n}` }] }));
  for (const route of ["r-0", undefined]) {
    expect(guardFinder(guards)({ resource: { resource: "things7" } }, route)).toEqual([guards[7]]);
  }
});
