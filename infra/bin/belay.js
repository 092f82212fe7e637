#!/usr/bin/env node
// Belay ships as TypeScript, since the build bundles it anew with each project's policies.
import { register } from "tsx/esm/api";

register({ tsconfig: false });
const { main } = await import("../cli/main.ts");
await main(process.argv);
