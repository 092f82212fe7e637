import { readFile } from "node:fs/promises";
import { type Plugin, transform } from "esbuild";
import { stripForAdmission } from "./strip.ts";

const PACKAGE = /^[^./]/;
const RESOLVING = "asked by admission-only";

/** Keeps what only a cleanup or a sync uses, in users' own `files`, out of the admission function. */
export function admissionOnly(files: ReadonlySet<string>): Plugin {
  const importedByName = new Map<string, ReadonlySet<string>>();
  return {
    name: "admission-only",
    setup(build) {
      build.onLoad({ filter: /\.m?[jt]s$/ }, async ({ path }) => {
        if (!files.has(path)) return undefined;
        const loader = path.endsWith("ts") ? "ts" : "js";
        const { code } = await transform(await readFile(path, "utf8"), { loader, target: "es2024", sourcefile: path });
        const stripped = stripForAdmission(code);
        importedByName.set(path, stripped.importedByName);
        return { contents: stripped.code, loader: "js" };
      });
      // Few packages say that they can be left out when none of their exports is used.
      build.onResolve({ filter: PACKAGE }, async ({ path, importer, resolveDir, kind, pluginData }) => {
        if (pluginData === RESOLVING || !importedByName.get(importer)?.has(path)) return undefined;
        const resolved = await build.resolve(path, { importer, resolveDir, kind, pluginData: RESOLVING });
        const isOwn = files.has(resolved.path);
        return { errors: resolved.errors, path: resolved.path, external: resolved.external, sideEffects: isOwn };
      });
    },
  };
}
