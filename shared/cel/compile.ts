import { fail } from "./errors.ts";
import { type Step, settle, truth } from "./frame.ts";
import { invoke, overloadsOf } from "./library/index.ts";
import { loopStep } from "./loops.ts";
import type { Call, Item, Node, Select } from "./syntax.ts";
import { BuiltMap, LIST, MAP, OPTIONAL, Optional, typeName, type Value, wholeNumber } from "./values.ts";

function lookUp(container: Value | undefined, key: Value): Value | undefined {
  if (MAP.is(container)) return container.get(key);
  if (!LIST.is(container)) return undefined;
  return container[Number(wholeNumber(key) ?? fail(`unsupported index type '${typeName(key)}' in list`))];
}

function nameStep(name: string, locals: readonly string[]): Step {
  const slot = locals.lastIndexOf(name);
  return (frame) => {
    frame.meter.spend(1);
    const value = slot < 0 ? frame.scope(name) : frame.locals[slot];
    return value === undefined ? fail(`no such attribute: ${name}`) : value;
  };
}

/** `variables.x` is one name, so that it is evaluated only when it is read. */
export function variableName({ of, field }: Select, locals: readonly string[]): string | undefined {
  const isVariable = of.kind === "name" && of.name === "variables" && !locals.includes(of.name);
  return isVariable && field !== undefined ? `variables.${field}` : undefined;
}

function selectStep(node: Select, locals: readonly string[]): Step {
  const variable = variableName(node, locals);
  if (variable) {
    const read = nameStep(variable, locals);
    return node.optional ? (frame) => new Optional(read(frame)) : read;
  }
  const [of, key] = [compile(node.of, locals), compile(node.key, locals)];
  // A computed key may be data, so only a written one is named.
  const written = node.key.kind === "literal" && typeof node.key.value !== "object" ? `: ${node.key.value}` : "";
  return (frame) => {
    frame.meter.spend(1);
    const container = of(frame);
    if (OPTIONAL.is(container)) {
      return container.value === undefined ? container : new Optional(lookUp(container.value, key(frame)));
    }
    const value = lookUp(container, key(frame));
    if (node.optional) return new Optional(value);
    if (value !== undefined) return value;
    return fail(`${LIST.is(container) ? "index out of bounds" : "no such key"}${written}`);
  };
}

function itemStep(
  { value, optional }: Item,
  locals: readonly string[],
): (...args: Parameters<Step>) => Value | undefined {
  const step = compile(value, locals);
  if (!optional) return step;
  return (frame) => {
    const result = step(frame);
    return OPTIONAL.is(result) ? result.value : fail(`an optional entry cannot be ${typeName(result)}`);
  };
}

function callStep({ name, args }: Call, locals: readonly string[]): Step {
  const steps = args.map((arg) => compile(arg, locals));
  const [receiver, fallback] = steps;
  if ((name === ".or" || name === ".orValue") && receiver && fallback) {
    return (frame) => {
      const optional = receiver(frame);
      if (!OPTIONAL.is(optional)) return fail(`no such overload: ${typeName(optional)}${name}`);
      if (optional.value === undefined) return fallback(frame);
      return name === ".or" ? optional : optional.value;
    };
  }
  const overloads = overloadsOf(name);
  return (frame) => {
    const values = steps.map((step) => step(frame));
    return invoke(name, overloads, values, frame.meter);
  };
}

/** Turns a tree into a function. `locals` names the loop variables in scope. */
export function compile(node: Node, locals: readonly string[] = []): Step {
  switch (node.kind) {
    case "literal":
      return () => node.value;
    case "name":
      return nameStep(node.name, locals);
    case "select":
      return selectStep(node, locals);
    case "call":
      return callStep(node, locals);
    case "has": {
      const select = selectStep({ ...node.select, optional: true }, locals);
      return (frame) => {
        const found = select(frame);
        return OPTIONAL.is(found) && found.value !== undefined;
      };
    }
    case "logic": {
      const terms = node.terms.map((term) => compile(term, locals));
      return (frame) => {
        frame.meter.spend(terms.length / 10);
        return settle(terms, node.decisive, frame.meter, (term) => term(frame));
      };
    }
    case "choice": {
      const [test, yes, no] = [compile(node.test, locals), compile(node.yes, locals), compile(node.no, locals)];
      return (frame) => (truth(test(frame)) ? yes(frame) : no(frame));
    }
    case "list": {
      const constants = node.items.flatMap(({ value, optional }) =>
        value.kind === "literal" && !optional ? [value.value] : [],
      );
      if (constants.length === node.items.length) return () => constants;
      const items = node.items.map((item) => itemStep(item, locals));
      return (frame) => {
        frame.meter.allocateItems(items.length);
        return items.map((item) => item(frame)).filter((value) => value !== undefined);
      };
    }
    case "map": {
      const entries = node.entries.map((entry) => [compile(entry.key, locals), itemStep(entry, locals)] as const);
      return (frame) => {
        frame.meter.allocateEntries(entries.length + 2);
        const map = new BuiltMap();
        for (const [keyOf, itemOf] of entries) {
          const [key, value] = [keyOf(frame), itemOf(frame)];
          if (value !== undefined) map.set(key, value);
        }
        return map;
      };
    }
    case "loop": {
      const inner = [...locals, ...node.names];
      return loopStep(node, {
        over: compile(node.over, locals),
        filter: node.filter && compile(node.filter, inner),
        body: compile(node.body, inner),
        slot: locals.length,
      });
    }
  }
}
