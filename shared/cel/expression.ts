import { type KeyPath, Mistake } from "../mistake.ts";
import { type Declarations, type Shape, shapeName, shapeOf } from "./check.ts";
import { compile } from "./compile.ts";
import { CompileError, CostError, EvaluationError } from "./errors.ts";
import type { Scope, Step } from "./frame.ts";
import { type Budget, Meter } from "./meter.ts";
import { parse } from "./parse.ts";
import type { Value } from "./values.ts";

/** An error never quotes a value. */
export type Outcome =
  { readonly value: Value; readonly error?: undefined } | { readonly value?: undefined; readonly error: string };

// Its keys come from policies, never from requests, so it cannot outgrow the config.
const compiled = new Map<string, Step>();

/** Compiles `source` on its first use. What `scope` throws, other than an EvaluationError, passes through. */
export function evaluate(source: string, scope: Scope, budget: Budget): Outcome {
  try {
    const step = compiled.get(source) ?? compile(parse(source));
    compiled.set(source, step);
    return { value: step({ scope, meter: new Meter(budget), locals: [] }) };
  } catch (error) {
    if (error instanceof EvaluationError || error instanceof CostError) return { error: error.message };
    if (error instanceof CompileError) return { error: `compilation failed: ${error.message}` };
    if (error instanceof RangeError) return { error: "a value is nested too deeply" };
    throw error;
  }
}

interface Expectation {
  readonly declared: Declarations;
  /** The types that it may have. Default: any. Data passes only where `dyn` is among them. */
  readonly types?: readonly string[];
  readonly document: unknown;
  readonly path: KeyPath;
}

/** Throws a Mistake for an expression that is wrong or unsupported, whatever its input. */
export function checkExpression(source: string, { declared, types, document, path }: Expectation): Shape {
  try {
    const shape = shapeOf(parse(source), { declared, locals: [] });
    if (!types || shape === "any" || types.includes(shapeName(shape))) return shape;
    const advice = shape === "dyn" ? `: write ${types[0]}(…) around it` : "";
    throw new CompileError(`must evaluate to ${types[0]}, not ${shapeName(shape)}${advice}`);
  } catch (error) {
    if (error instanceof CompileError) throw new Mistake(error.message, path, document);
    if (error instanceof RangeError) throw new Mistake("is nested too deeply", path, document);
    throw error;
  }
}
