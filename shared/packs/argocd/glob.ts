// Argo CD's globs (gobwas/glob), which JavaScript's glob libraries read differently and match by backtracking.
import { RE2JS } from "re2js";

const TOKEN = /\\.?|\[[^\]]*\]?|\*+|./gsu;

function character(text: string): string {
  return `\\x{${text.codePointAt(0)?.toString(16)}}`;
}

/** One range, or a list of characters: gobwas does not mix them. */
function characterClass(token: string): string {
  const [, not, members] = /^\[(!?)(.*)\]$/su.exec(token) ?? [];
  if (!members) throw new SyntaxError("a character class is empty or unclosed");
  const [low = "", dash, high, ...rest] = members;
  if (dash !== "-") return `[${not ? "^" : ""}${[...members.replace(/\\(.)/gsu, "$1")].map(character).join("")}]`;
  if (high === undefined || rest.length > 0) throw new SyntaxError("a character class holds one range");
  return `[${not ? "^" : ""}${character(low)}-${character(high)}]`;
}

function translate(token: string): string {
  if (token.startsWith("*")) return ".*";
  if (token.startsWith("[")) return characterClass(token);
  if (token.startsWith("\\")) return character(token.slice(1) || token);
  return token === "?" ? "." : character(token);
}

/** Undefined for a malformed pattern. */
function compile(pattern: string): RE2JS | undefined {
  let depth = 0;
  try {
    const source = pattern.replace(TOKEN, (token) => {
      if (token === "{") {
        depth += 1;
        return "(?:";
      }
      if (token === "}" && depth > 0) {
        depth -= 1;
        return ")";
      }
      return token === "," && depth > 0 ? "|" : translate(token);
    });
    return RE2JS.compile(source);
  } catch {
    return undefined;
  }
}

export function isGlob(pattern: string): boolean {
  return compile(pattern) !== undefined;
}

/** Tests whole names, in linear time. A malformed pattern matches nothing. */
export function anyOf(patterns: readonly string[]): (name: string) => boolean {
  let globs: (RE2JS | undefined)[] | undefined;
  return (name) => {
    globs ??= patterns.map(compile);
    return globs.some((glob) => glob?.matches(name));
  };
}
