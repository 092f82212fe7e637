/**
 * An expression has no value. Its text is built from the expression's source and from type names alone, never from
 * a value, since a value may be a Secret's and the text reaches logs and Events.
 */
export class EvaluationError extends Error {
  override readonly name = "EvaluationError";
}

/** A limit on work was passed. Unlike an EvaluationError, `||`, `&&`, `all` and `exists` do not absorb it. */
export class CostError extends Error {
  override readonly name = "CostError";
}

/** An expression is wrong whatever its input. */
export class CompileError extends Error {
  override readonly name = "CompileError";
}

export function fail(message: string): never {
  throw new EvaluationError(message);
}
