import { type ASTNode, Environment, ParseError } from "@marcbachmann/cel-js";
import { CompileError } from "./errors.ts";
import { overloadsOf } from "./library/index.ts";
import { OPTIONAL_MARK, respell } from "./respell.ts";
import { type Item, LOOPS, type Loop, type Node } from "./syntax.ts";
import { TYPE, UINT } from "./values.ts";

const MAX_LENGTH = 100_000;
const TYPE_NAMES = new Set([
  ..."bool bytes double int list map null_type optional_type string type uint".split(" "),
  ..."google.protobuf.Duration google.protobuf.Timestamp net.CIDR net.IP".split(" "),
]);

let parser: Environment | undefined;

function dottedName(ast: ASTNode): string | undefined {
  if (ast.op === "id") return ast.args;
  const start = ast.op === "." ? dottedName(ast.args[0]) : undefined;
  return ast.op === "." && start ? `${start}.${ast.args[1]}` : undefined;
}

function isLoop(name: string): name is Loop["macro"] {
  return Object.hasOwn(LOOPS, name);
}

function loop(macro: Loop["macro"], over: ASTNode, args: readonly ASTNode[], bound: readonly string[]): Loop {
  const shape = LOOPS[macro];
  const count = shape.names.find((names) => args.length === names + 1 || (shape.filter && args.length === names + 2));
  const names = args.slice(0, count).flatMap((name) => (name.op === "id" ? [name.args] : []));
  const [body, filter] = args.slice(count).reverse();
  if (!body || new Set(names).size !== count) throw new CompileError(`wrong arguments for the macro ${macro}`);
  const inner = [...bound, ...names];
  return {
    kind: "loop",
    macro,
    over: read(over, bound),
    names,
    filter: filter && read(filter, inner),
    body: read(body, inner),
  };
}

function item(ast: ASTNode, bound: readonly string[]): Item {
  const optional = ast.op === "?:" && ast.args[0].args === OPTIONAL_MARK;
  return { optional, value: read(optional ? ast.args[2] : ast, bound) };
}

function literal(value: Extract<ASTNode, { op: "value" }>["args"]): Node {
  if (typeof value === "bigint" && BigInt.asIntN(64, value) !== value) throw new CompileError("invalid int literal");
  const plain = typeof value !== "object" || value === null || value instanceof Uint8Array;
  return { kind: "literal", value: plain ? value : UINT.of(value.value) };
}

/** `bound` has the loop variables in scope, which hide types of the same name. */
function read(ast: ASTNode, bound: readonly string[]): Node {
  const each = (nodes: readonly ASTNode[]): Node[] => nodes.map((node) => read(node, bound));
  const dotted = dottedName(ast) ?? "";
  if (TYPE_NAMES.has(dotted) && !bound.includes(dotted)) return { kind: "literal", value: TYPE.of(dotted) };
  switch (ast.op) {
    case "value":
      return literal(ast.args);
    case "id":
      return { kind: "name", name: ast.args };
    case ".":
    case ".?": {
      const [of, field] = ast.args;
      return { kind: "select", of: read(of, bound), key: literal(field), field, optional: ast.op === ".?" };
    }
    case "[]":
    case "[?]":
      return {
        kind: "select",
        of: read(ast.args[0], bound),
        key: read(ast.args[1], bound),
        optional: ast.op === "[?]",
      };
    case "list":
      return { kind: "list", items: ast.args.map((node) => item(node, bound)) };
    case "map": {
      const entries = ast.args.map(([written, value]) => {
        const { optional, value: key } = item(written, bound);
        return { key, optional, value: read(value, bound) };
      });
      return { kind: "map", entries };
    }
    case "?:":
      return {
        kind: "choice",
        test: read(ast.args[0], bound),
        yes: read(ast.args[1], bound),
        no: read(ast.args[2], bound),
      };
    case "||":
    case "&&": {
      const decisive = ast.op === "||";
      const terms = each(ast.args).flatMap((term) =>
        term.kind === "logic" && term.decisive === decisive ? term.terms : [term],
      );
      return { kind: "logic", decisive, terms };
    }
    case "-_":
      if (ast.args.op === "value" && typeof ast.args.args === "bigint") return literal(-ast.args.args);
      return { kind: "call", name: "-", args: each([ast.args]) };
    case "!_":
      return { kind: "call", name: "!", args: each([ast.args]) };
    case "call": {
      const [name, args] = [ast.args[0], each(ast.args[1])];
      if (name !== "has" || args.length !== 1) return { kind: "call", name, args };
      const [select] = args;
      if (select?.kind === "select" && select.field !== undefined && !select.optional) return { kind: "has", select };
      throw new CompileError("invalid argument to has() macro: it must end in a field, as in has(a.b)");
    }
    case "rcall": {
      const [method, receiver, args] = ast.args;
      if (isLoop(method)) return loop(method, receiver, args, bound);
      const qualified = `${dottedName(receiver)}.${method}`;
      if (overloadsOf(qualified).length > 0) return { kind: "call", name: qualified, args: each(args) };
      return { kind: "call", name: `.${method}`, args: each([receiver, ...args]) };
    }
    default:
      return { kind: "call", name: ast.op, args: each(ast.args) };
  }
}

/**
 * cel-js parses. Its evaluator is not used: it counts no cost, quotes values in errors, and its built-in functions,
 * which differ from Kubernetes', cannot be replaced.
 */
export function parse(source: string): Node {
  if (source.length > MAX_LENGTH) throw new CompileError(`is longer than ${MAX_LENGTH} characters`);
  parser ??= new Environment({
    enableOptionalTypes: true,
    limits: { maxListElements: MAX_LENGTH, maxMapEntries: MAX_LENGTH },
  });
  try {
    return read(parser.parse(respell(source)).ast, []);
  } catch (error) {
    if (error instanceof ParseError) throw new CompileError(`syntax error: ${error.message}`);
    if (error instanceof RangeError) throw new CompileError("is nested too deeply");
    throw error;
  }
}
