import { ownValue } from "../kube/object.ts";
import { variableName } from "./compile.ts";
import { CompileError, CostError, EvaluationError } from "./errors.ts";
import { clauseCount } from "./library/format.ts";
import { invoke, overloadsOf, signature } from "./library/index.ts";
import { Budget, Meter } from "./meter.ts";
import type { Call, Loop, Node, Select } from "./syntax.ts";
import { typeName } from "./values.ts";

/**
 * What is known of a value before it is evaluated: a type's name, or the fields of a record.
 * `dyn` is data, as CEL means it. `any` is a type that this check does not work out, such as a list's items.
 */
export type Shape = string | { readonly [field: string]: Shape };

/** The names that an expression may use. */
export type Declarations = ReadonlyMap<string, Shape>;

interface Context {
  readonly declared: Declarations;
  readonly locals: readonly string[];
  /** Among the arguments of `format`, a list may mix types. */
  readonly mixed?: boolean;
}

const PLAIN = new Set(["bool", "int", "uint", "double", "string", "bytes", "list"]);
const CONVERSIONS = new Set(["bool", "int", "uint", "double", "string", "duration", "timestamp"]);
const PATTERN_USERS = new Set(["matches", ".matches", ".find", ".findAll"]);

function refuse(message: string): never {
  throw new CompileError(message);
}

export function shapeName(shape: Shape): string {
  return typeof shape === "string" ? shape : "map";
}

function mayBe(shape: Shape, ...types: readonly string[]): boolean {
  return shape === "dyn" || shape === "any" || types.includes("any") || types.includes(shapeName(shape));
}

function expect(node: Node, context: Context, ...types: readonly string[]): Shape {
  const shape = shapeOf(node, context);
  return mayBe(shape, ...types) ? shape : refuse(`expected ${types.join(" or ")}, found ${shapeName(shape)}`);
}

function requireOneType(shapes: readonly Shape[], what: string): void {
  const types = new Set(shapes.map(shapeName).filter((name) => PLAIN.has(name)));
  if (types.size > 1) refuse(`${what} must have one type, not ${[...types].join(" and ")}`);
}

function nameShape(name: string, { declared, locals }: Context): Shape {
  if (locals.includes(name)) return "any";
  if (name === "authorizer")
    refuse("`authorizer` is not supported: a webhook is not given the API server's authorizer");
  return declared.get(name) ?? refuse(`undeclared reference to '${name}'`);
}

function selectShape(node: Select, context: Context): Shape {
  const fieldShape = (): Shape => {
    const variable = variableName(node, context.locals);
    if (variable) return nameShape(variable, context);
    const { field } = node;
    const of = expect(node.of, context, "map", "optional_type", ...(field === undefined ? ["list"] : []));
    shapeOf(node.key, context);
    if (typeof of === "string") return of === "dyn" || of === "optional_type" ? of : "any";
    return field === undefined ? "any" : (ownValue(of, field) ?? refuse(`undefined field '${field}'`));
  };
  const shape = fieldShape();
  return node.optional ? "optional_type" : shape;
}

/** A written pattern, conversion or template is tried now, as the API server does. */
function tryLiterals({ name, args }: Call): void {
  const [first, second] = args.map((arg) => (arg.kind === "literal" ? arg.value : undefined));
  if (name === ".format" && typeof first === "string" && args[1]?.kind === "list") {
    const count = clauseCount(first) ?? refuse("in format(): could not parse formatting clause");
    if (count !== args[1].items.length) refuse(`in format(): the template takes ${count} arguments`);
  }
  try {
    const meter = new Meter(new Budget());
    if (PATTERN_USERS.has(name) && second !== undefined) invoke("matches", overloadsOf("matches"), ["", second], meter);
    if (CONVERSIONS.has(name) && first !== undefined) invoke(name, overloadsOf(name), [first], meter);
  } catch (error) {
    if (error instanceof EvaluationError || error instanceof CostError) refuse(`in ${name}(): ${error.message}`);
    throw error;
  }
}

function callShape(node: Call, context: Context): Shape {
  const { name } = node;
  const shapes = node.args.map((arg) => shapeOf(arg, name === ".format" ? { ...context, mixed: true } : context));
  const overloads = overloadsOf(name);
  if (overloads.length === 0) refuse(`undeclared reference to the function '${name.replace(/^\./, "")}'`);
  if (name === "==" || name === "!=") requireOneType(shapes, `both sides of ${name}`);
  const results = overloads
    .filter(({ params }) => params.length === shapes.length)
    .filter(({ params }) => params.every((param, index) => mayBe(shapes[index] ?? "any", param.name)))
    .map(({ result }) => result.name);
  const [result] = results;
  if (!result) refuse(`found no matching overload for ${signature(name, shapes.map(shapeName))}`);
  tryLiterals(node);
  return results.every((other) => other === result) ? result : "any";
}

function loopShape({ macro, over, names, filter, body }: Loop, context: Context): Shape {
  const optional = macro === "optMap" || macro === "optFlatMap";
  expect(over, context, ...(optional ? ["optional_type"] : ["list", "map"]));
  const inner = { ...context, locals: [...context.locals, ...names] };
  const quantifier = macro === "all" || macro.startsWith("exists");
  if (filter) expect(filter, inner, "bool");
  expect(body, inner, quantifier || macro === "filter" ? "bool" : "any");
  if (optional) return "optional_type";
  if (quantifier) return "bool";
  return macro.startsWith("transformMap") ? "map" : "list";
}

/** Throws a CompileError for an unknown name, field or function, and for types that can never fit. */
export function shapeOf(node: Node, context: Context): Shape {
  switch (node.kind) {
    case "literal":
      return typeName(node.value);
    case "name":
      return nameShape(node.name, context);
    case "select":
      return selectShape(node, context);
    case "call":
      return callShape(node, context);
    case "loop":
      return loopShape(node, context);
    case "has":
      selectShape(node.select, context);
      return "bool";
    case "logic":
      for (const term of node.terms) expect(term, context, "bool");
      return "bool";
    case "choice": {
      expect(node.test, context, "bool");
      const [yes, no] = [shapeOf(node.yes, context), shapeOf(node.no, context)];
      requireOneType([yes, no], "both branches of ?:");
      return yes === no ? yes : "any";
    }
    case "list":
    case "map": {
      const items = node.kind === "list" ? node.items : node.entries;
      const keys = node.kind === "map" ? node.entries.map(({ key }) => shapeOf(key, context)) : [];
      const values = items.map(({ value, optional }) => expect(value, context, optional ? "optional_type" : "any"));
      if (context.mixed) return node.kind;
      requireOneType(keys, "a map's keys");
      requireOneType(values, `a ${node.kind}'s values`);
      return node.kind;
    }
  }
}
