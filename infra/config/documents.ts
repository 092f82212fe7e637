import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { closest, distance } from "fastest-levenshtein";
import {
  type Document,
  isCollection,
  isMap,
  isNode,
  isScalar,
  LineCounter,
  parseAllDocuments,
  type ScalarTag,
  visit,
} from "yaml";
import { MAX_REVIEW_DEPTH, nestsDeeper } from "../../shared/admission/review.ts";
import { isRecord } from "../../shared/kube/object.ts";
import { formatPath, type KeyPath, Mistake, messageOf, UnknownWord } from "../../shared/mistake.ts";

export const MAX_FILE_BYTES = 32 * 1024 * 1024;
/** Each use of an anchor counts, times the aliases inside what it names. */
export const MAX_ALIASES = 10_000;

/** One value of a file, which can say where each of its parts stands. */
export interface SourceDocument {
  readonly file: string;
  readonly value: unknown;
  lineOf(path: KeyPath): number;
}

function integer(test: RegExp, radix: number): ScalarTag {
  const resolve = (text: string): number => Number.parseInt(text.replace(/_|0b/g, ""), radix);
  return { tag: "tag:yaml.org,2002:int", default: true, test, resolve };
}

// What Kubernetes keeps of YAML 1.1. Its dates and base-60 numbers stay strings.
const KUBERNETES_SCALARS: ScalarTag[] = [
  { tag: "tag:yaml.org,2002:bool", default: true, test: /^(y|Y|yes|Yes|YES|on|On|ON)$/, resolve: () => true },
  { tag: "tag:yaml.org,2002:bool", default: true, test: /^(n|N|no|No|NO|off|Off|OFF)$/, resolve: () => false },
  integer(/^[-+]?0[0-7_]+$/, 8),
  integer(/^[-+]?0b[01_]+$/, 2),
  integer(/^[-+]?[1-9][0-9_]*$/, 10),
];

function lineOf(document: Document, lines: LineCounter, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = isNode(node) ? (node.range?.[0] ?? 0) : 0;
  for (const key of path) {
    if (!isCollection(node)) break;
    const pair = isMap(node) ? node.items.find((item) => String(item.key) === String(key)) : undefined;
    node = isMap(node) ? pair?.value : node.get(key, true);
    const marker = pair?.key ?? node;
    if (isNode(marker)) offset = marker.range?.[0] ?? offset;
  }
  return lines.linePos(offset).line;
}

/** The library's own check takes time that grows with the square of a map's size. */
function refuseDuplicateKeys(document: Document, refuse: (offset: number, why: string) => never): void {
  visit(document, {
    Map(_, map) {
      const seen = new Set<string>();
      for (const { key } of map.items) {
        if (!isScalar(key)) refuse(map.range?.[0] ?? 0, "a key must be plain text; is this an unrendered template?");
        if (typeof key.value === "symbol") continue;
        if (seen.has(String(key.value)))
          refuse(key.range?.[0] ?? 0, `the key ${JSON.stringify(key.value)} is given twice`);
        seen.add(String(key.value));
      }
    },
  });
}

/** Many YAML writers leave `n` and `y` unquoted. As the name of a CEL variable, neither can be meant as a boolean. */
function keepVariableNames(document: Document): void {
  const variables = document.get("kind") === "ValidatingAdmissionPolicy" && document.getIn(["spec", "variables"]);
  for (const variable of isCollection(variables) ? variables.items : []) {
    const name = isMap(variable) && variable.get("name", true);
    if (isScalar(name) && typeof name.value === "boolean") name.value = name.source;
  }
}

/** Reads YAML as Kubernetes does, and so JSON too. Empty documents are left out. */
export function parseDocuments(text: string, file: string): SourceDocument[] {
  const lines = new LineCounter();
  function refuse(offset: number, why: string): never {
    throw new Mistake(`${file}:${lines.linePos(offset).line}: ${why}`);
  }
  // JSON objects that follow one another, as jq prints them, are documents too.
  const separated = text.startsWith("{") ? text.replace(/(?<=\}\r?\n)(?=\{)/g, "--- ") : text;
  const documents = parseAllDocuments(separated, {
    lineCounter: lines,
    merge: true,
    uniqueKeys: false,
    // A pretty error quotes its line, which may be a Secret's.
    prettyErrors: false,
    logLevel: "error",
    customTags: (tags) => [...KUBERNETES_SCALARS, ...tags],
  });
  return documents.flatMap((document) => {
    const [error] = document.errors;
    if (error)
      refuse(
        error.pos[0],
        error.code === "RESOURCE_EXHAUSTION" ? "it nests too deeply" : error.message.replace(/: ".*/s, ""),
      );
    const start = document.contents?.range[0] ?? 0;
    let value: unknown;
    try {
      refuseDuplicateKeys(document, refuse);
      keepVariableNames(document);
      value = document.toJS({ maxAliasCount: MAX_ALIASES });
    } catch (error) {
      if (error instanceof Mistake) throw error;
      refuse(
        start,
        messageOf(error).replace(/^Excessive alias count.*/, `it expands more than ${MAX_ALIASES} aliases`),
      );
    }
    if (nestsDeeper(value, MAX_REVIEW_DEPTH)) refuse(start, `it nests deeper than ${MAX_REVIEW_DEPTH} levels`);
    return value == null ? [] : [{ file, value, lineOf: (path: KeyPath) => lineOf(document, lines, path) }];
  });
}

const FILE_ERRORS: Readonly<Record<string, string>> = {
  ENOENT: "no such file",
  EISDIR: "is a folder, not a file",
  EACCES: "may not be read",
  ERR_ENCODING_INVALID_ENCODED_DATA: "is not UTF-8 text: save it as UTF-8",
};

/** `-` is standard input. */
export async function readDocuments(path: string): Promise<SourceDocument[]> {
  const file = path === "-" ? "<stdin>" : path;
  let text: string;
  try {
    const bytes = await (path === "-" ? buffer(process.stdin) : readFile(path));
    if (bytes.length > MAX_FILE_BYTES) throw new Error(`is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB: split it`);
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    throw new Mistake(`${file}: ${FILE_ERRORS[isRecord(error) ? String(error.code) : ""] ?? messageOf(error)}`);
  }
  return parseDocuments(text, file);
}

export function partOf({ file, lineOf }: SourceDocument, at: KeyPath, value: unknown): SourceDocument {
  return { file, value, lineOf: (path) => lineOf([...at, ...path]) };
}

/** Takes arrays and `kubectl get` lists apart into their items. */
export function itemsOf(document: SourceDocument): SourceDocument[] {
  const { value } = document;
  if (Array.isArray(value)) return value.flatMap((item, index) => itemsOf(partOf(document, [index], item)));
  if (!isRecord(value) || typeof value.kind !== "string" || !value.kind.endsWith("List") || !("items" in value))
    return [document];
  // The API server's own lists give the type once.
  const type = value.kind === "List" ? {} : { apiVersion: value.apiVersion, kind: value.kind.slice(0, -"List".length) };
  const items: unknown[] = Array.isArray(value.items) ? value.items : value.items === null ? [] : [value.items];
  return items.flatMap((item, index) =>
    itemsOf(partOf(document, ["items", index], isRecord(item) ? { ...type, ...item } : item)),
  );
}

export function suggestion(word: string, known: readonly string[]): string {
  const nearest = known.find((other) => other.toLowerCase() === word.toLowerCase()) ?? closest(word, known);
  const near =
    nearest !== undefined && distance(word.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, word.length / 3);
  return near ? `; did you mean ${nearest}?` : "";
}

/** Runs `read`, and puts the file, line and key in front of a Mistake that it finds in one of `documents`. */
export function located<T>(documents: readonly SourceDocument[], read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof Mistake)) throw error;
    const document = documents.find(({ value }) => value === error.document) ?? documents[0];
    if (!document) throw error;
    const key = error.path.length > 0 ? ` ${formatPath(error.path)}:` : "";
    const hint = error instanceof UnknownWord ? suggestion(error.word, error.known) : "";
    throw new Mistake(`${document.file}:${document.lineOf(error.path)}:${key} ${error.message}${hint}`);
  }
}

export function refuseAt(document: SourceDocument, path: KeyPath, why: string): never {
  return located([document], () => {
    throw new Mistake(why, path);
  });
}
