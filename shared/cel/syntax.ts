import type { Value } from "./values.ts";

/** An entry of a list or map literal. An optional one is left out when it has no value. */
export interface Item {
  readonly value: Node;
  readonly optional: boolean;
}

export interface Select {
  readonly kind: "select";
  readonly of: Node;
  readonly key: Node;
  /** `.?key` or `[?key]`. */
  readonly optional: boolean;
  /** The key, where it is written as `.key`. */
  readonly field?: string;
}

/** The macros that bind variables: for each, how many it may bind, and whether it takes a filter before its body. */
export const LOOPS = {
  all: { names: [1, 2], filter: false },
  exists: { names: [1, 2], filter: false },
  exists_one: { names: [1, 2], filter: false },
  existsOne: { names: [2], filter: false },
  filter: { names: [1], filter: false },
  map: { names: [1], filter: true },
  transformList: { names: [2], filter: true },
  transformMap: { names: [2], filter: true },
  transformMapEntry: { names: [2], filter: true },
  sortBy: { names: [1], filter: false },
  optMap: { names: [1], filter: false },
  optFlatMap: { names: [1], filter: false },
} as const;

export interface Loop {
  readonly kind: "loop";
  readonly macro: keyof typeof LOOPS;
  readonly over: Node;
  readonly names: readonly string[];
  readonly filter: Node | undefined;
  readonly body: Node;
}

/** An operator is a call of its symbol, and a method a call of `.name` with the receiver first. */
export interface Call {
  readonly kind: "call";
  readonly name: string;
  readonly args: readonly Node[];
}

export type Node =
  | { readonly kind: "literal"; readonly value: Value }
  | { readonly kind: "name"; readonly name: string }
  | { readonly kind: "has"; readonly select: Select }
  | { readonly kind: "list"; readonly items: readonly Item[] }
  | { readonly kind: "map"; readonly entries: readonly (Item & { readonly key: Node })[] }
  | { readonly kind: "logic"; readonly decisive: boolean; readonly terms: readonly Node[] }
  | { readonly kind: "choice"; readonly test: Node; readonly yes: Node; readonly no: Node }
  | Select
  | Loop
  | Call;
