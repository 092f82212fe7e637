import { EvaluationError, fail } from "./errors.ts";
import type { Meter } from "./meter.ts";
import { typeName, type Value } from "./values.ts";

/** The value of a name, such as `object` or `variables.images`. It is asked only when an expression reads it. */
export type Scope = (name: string) => Value | undefined;

/** The state of one evaluation. */
export interface Frame {
  readonly scope: Scope;
  readonly meter: Meter;
  /** Loop variables, outermost first. */
  readonly locals: Value[];
}

export type Step = (frame: Frame) => Value;

export function truth(value: Value): boolean {
  return typeof value === "boolean" ? value : fail(`no such overload: expected bool, found ${typeName(value)}`);
}

const ERROR_STEPS = 20;

/** CEL's `||` and `&&`: one `decisive` term settles it, even where an earlier term failed. */
export function settle<T>(
  terms: readonly T[],
  decisive: boolean,
  meter: Meter,
  evaluate: (term: T, index: number) => Value,
): boolean {
  let failure: EvaluationError | undefined;
  let index = 0;
  for (const term of terms) {
    try {
      if (truth(evaluate(term, index++)) === decisive) return decisive;
    } catch (error) {
      if (!(error instanceof EvaluationError)) throw error;
      meter.spend(ERROR_STEPS);
      failure ??= error;
    }
  }
  if (failure) throw failure;
  return !decisive;
}
