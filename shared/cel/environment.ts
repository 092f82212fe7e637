import { Environment } from "@marcbachmann/cel-js";
import { registerHooks } from "./hooks.ts";
import { LIBRARY } from "./library/index.ts";
import { mangle } from "./names.ts";
import { currentRun } from "./run.ts";
import type { Type, Value } from "./values.ts";

const RENAMED: Readonly<Record<string, string>> = { any: "dyn", optional_type: "optional" };

function libraryName({ name, ctor }: Type): string {
  return ctor ? mangle(name) : (RENAMED[name] ?? name);
}

function create(): Environment {
  const environment = new Environment({
    enableOptionalTypes: true,
    unlistedVariablesAreDyn: true,
    homogeneousAggregateLiterals: false,
    // The limits apply to an expression as it is written, before it is rewritten.
    limits: { maxAstNodes: Infinity, maxDepth: Infinity, maxListElements: Infinity, maxMapEntries: Infinity },
  });
  registerHooks(environment);
  for (const type of new Set(LIBRARY.map(({ result }) => result))) {
    if (type.ctor) environment.registerType(libraryName(type), { ctor: type.ctor, fields: {} });
  }
  for (const { name, params, result, run } of LIBRARY) {
    const [types, returnType] = [params.map(libraryName), libraryName(result)];
    const handler = (...args: Value[]): Value => {
      const { meter } = currentRun();
      meter.spend(1);
      return run(args, meter);
    };
    if (name === "+" || name === "-") {
      environment.registerOperator(`${types.join(` ${name} `)}: ${returnType}`, (a, b) => handler(a, b));
    } else {
      environment.registerFunction(`${mangle(name)}(${types.join(", ")}): ${returnType}`, handler, { async: false });
    }
  }
  return environment;
}

let shared: Environment | undefined;

/** cel-js with Kubernetes' functions, in which any variable is data. It is made on first use. */
export function environment(): Environment {
  shared ??= create();
  return shared;
}
