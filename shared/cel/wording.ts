import type { EvaluationError, TypeError as LibraryTypeError, ParseError } from "@marcbachmann/cel-js";
import { signature } from "./library/overload.ts";
import { demangle } from "./names.ts";

/** The errors whose text has only types. Any other may quote a value. */
const ABOUT_TYPES = new Set(["no_such_overload", "invalid_condition_type", "invalid_logical_operand"]);

/** Drops the parameters of each type: `list<map<dyn, dyn>>` is `list`. */
function bare(text: string): string {
  const shorter = text.replace(/<[\w, ]*>/g, "");
  return shorter === text ? text.replaceAll("$", "") : bare(shorter);
}

/** The text of an error of cel-js's checker, in the names that the expression uses. */
export function checkerText({ code, summary }: ParseError | LibraryTypeError | EvaluationError): string {
  const text = demangle(bare(summary.replace(/\bdyn<(\w+)/g, "$1<")));
  const [, name = "", types] = /^found no matching overload for '(.*?)\((.*)\)'$/.exec(text) ?? [];
  if (types === undefined) return code === "no_such_key" ? `undefined field '${summary.split(": ")[1]}'` : text;
  if (name.startsWith("@")) return `no such overload: this macro does not apply to ${types}`;
  return `no such overload: ${signature(name, types.split(", "))}`;
}

/** The text of an error of cel-js's evaluator, without any value. */
export function evaluatorText(error: EvaluationError): string {
  const { code, node } = error;
  if (ABOUT_TYPES.has(code) || code === "no_matching_overload") return checkerText(error);
  const words = code.replaceAll("_", " ");
  if (node?.op === ".") return `${words}: ${node.args[1]}`;
  // A computed key may be data, so only a written one is named.
  const key = node?.op === "[]" && node.args[1].op === "value" ? node.args[1].args : null;
  return typeof key === "object" ? words : `${words}: ${key}`;
}
