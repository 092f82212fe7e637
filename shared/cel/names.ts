const PREFIX = "k8s";

/**
 * The identifier under which cel-js knows a function or variable of Belay's. cel-js cannot replace a built-in, so
 * these have a namespace of their own, which also keeps an expression from naming a hook.
 */
export function mangle(name: string): string {
  return PREFIX + name.replace(/[^a-z\d]/gi, (character) => `_${character.charCodeAt(0).toString(16)}`);
}

/** Gives each mangled name in `text` its written form. */
export function demangle(text: string): string {
  return text.replace(new RegExp(String.raw`\b${PREFIX}(\w+)`, "g"), (_, name: string) =>
    name.replace(/_(..)/g, (_escape, code: string) => String.fromCharCode(Number.parseInt(code, 16))),
  );
}
