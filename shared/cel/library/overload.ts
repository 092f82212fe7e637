import type { Meter } from "../meter.ts";
import type { Type, Value } from "../values.ts";

type Values<Types extends readonly Type[]> = {
  -readonly [Index in keyof Types]: Types[Index] extends Type<infer T> ? T : never;
};

export interface Overload {
  /** An operator's symbol, a function's name, or `.name` for a method, whose receiver is the first argument. */
  readonly name: string;
  readonly params: readonly Type[];
  readonly result: Pick<Type, "name">;
  /** Undefined where the arguments do not fit. */
  call(args: Value[], meter: Meter): Value | undefined;
}

function fits<Types extends readonly Type[]>(args: Value[], params: Types): args is Value[] & Values<Types> {
  return args.length === params.length && params.every((param, index) => param.is(args[index]));
}

/** `run` pays for its own work, beyond the one step of the call. */
export function overload<const Types extends readonly Type[], Result extends Value>(
  name: string,
  params: Types,
  result: Type<Result>,
  run: (args: Values<Types>, meter: Meter) => NoInfer<Result>,
): Overload {
  return { name, params, result, call: (args, meter) => (fits(args, params) ? run(args, meter) : undefined) };
}

/** Like `overload`, for a function that reads through its string arguments. */
export const scanning: typeof overload = (name, params, result, run) =>
  overload(name, params, result, (args, meter) => {
    for (const arg of args) if (typeof arg === "string") meter.spend(arg.length / 10);
    return run(args, meter);
  });
