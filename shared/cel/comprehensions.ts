import type { ASTNode } from "@marcbachmann/cel-js";
import { CompileError } from "./errors.ts";
import { hook } from "./hooks.ts";
import { call } from "./library/index.ts";
import { mangle } from "./names.ts";

interface Parts {
  /** The source of the first variable's value. */
  readonly first: string;
  readonly body: string;
  /** The source of one of cel-js's own loops over the range, with the filter if there is one. */
  loop(macro: string, body: string): string;
}

interface Comprehension {
  /** How many variables it may bind. */
  readonly names: readonly number[];
  readonly filters?: true;
  /** The function that makes a list of its receiver, where it binds one variable. */
  readonly range?: string;
  write(parts: Parts): string;
}

const mapped = ({ loop, body }: Parts): string => loop("map", hook("step", body));
const paired = (parts: Parts): string => mapped({ ...parts, body: `[${parts.first}, ${parts.body}]` });
const existsOne = ({ loop, body }: Parts): string => loop("exists_one", hook("step", body));

// cel-js has five loops, each with one variable. Two variables are the halves of a pair.
const COMPREHENSIONS = new Map(
  Object.entries<Comprehension>({
    all: { names: [1, 2], write: ({ loop, body }) => loop("all", hook("conjunct", body)) },
    exists: { names: [1, 2], write: ({ loop, body }) => loop("exists", hook("disjunct", body)) },
    exists_one: { names: [1, 2], write: existsOne },
    existsOne: { names: [2], write: existsOne },
    filter: { names: [1], write: ({ loop, body }) => loop("filter", hook("step", body)) },
    map: { names: [1], filters: true, write: mapped },
    transformList: { names: [2], filters: true, write: mapped },
    transformMap: { names: [2], filters: true, write: (parts) => call("@fromPairs", paired(parts)) },
    transformMapEntry: { names: [2], filters: true, write: (parts) => call("@merge", mapped(parts)) },
    sortBy: { names: [1], range: "@items", write: (parts) => call("@sortPairs", paired(parts)) },
    optMap: { names: [1], range: "@content", write: (parts) => call(".first", mapped(parts)) },
    optFlatMap: {
      names: [1],
      range: "@content",
      write: (parts) => `${call(".first", mapped(parts))}.orValue(optional.none())`,
    },
  }),
);

/** Rewrites a node, with more variables bound: each name, and the source of its value. */
type Rewrite = (node: ASTNode, bound: readonly (readonly [string, string])[]) => string;

/** Undefined where the method is no comprehension. */
export function rewriteComprehension(node: ASTNode & { op: "rcall" }, rewrite: Rewrite): string | undefined {
  const [method, receiver, args] = node.args;
  const kind = COMPREHENSIONS.get(method);
  if (!kind) return undefined;
  const count = kind.names.find((names) => args.length === names + 1 || (kind.filters && args.length === names + 2));
  const names = args.slice(0, count).flatMap((name) => (name.op === "id" ? [name.args] : []));
  const [body, filter] = args.slice(count).reverse();
  if (!body || new Set(names).size !== count) throw new CompileError(`wrong arguments for the macro ${method}`);

  const item = mangle(`${names.join()}@${node.end}`);
  const half = (index: number): string => (count === 1 ? item : `${item}[${index}]`);
  const bound = names.map((name, index) => [name, half(index)] as const);
  const range = call(count === 2 ? "@pairs" : (kind.range ?? "@range"), rewrite(receiver, []));
  const test = filter ? `${hook("step", rewrite(filter, bound))}, ` : "";
  return kind.write({
    first: half(0),
    body: rewrite(body, bound),
    loop: (macro, source) => hook("comprehension", `${range}.${macro}(${item}, ${test}${source})`),
  });
}
