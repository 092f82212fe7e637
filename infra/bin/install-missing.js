// Runs before `npm start` and `npm test`, so that each works in a fresh clone. It can import no dependency.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const root = new URL("../../", import.meta.url);
const { dependencies, devDependencies } = JSON.parse(readFileSync(new URL("package.json", root), "utf8"));
const missing = Object.keys({ ...dependencies, ...devDependencies }).some(
  (name) => !existsSync(new URL(`node_modules/${name}/package.json`, root)),
);
if (missing)
  process.exitCode = spawnSync("npm", ["ci", "--include=dev"], { cwd: root, stdio: ["ignore", 2, 2] }).status ?? 1;
