import * as v from "valibot";
import { isGlob } from "./glob.ts";

const globs = v.optional(v.array(v.pipe(v.string(), v.check(isGlob, "is not a valid glob"))), ["*"]);
const roleName = v.optional(v.string(), "");

export const options = v.strictObject({
  clusterConfigNamespaces: v.optional(
    v.pipe(
      v.array(v.pipe(v.string(), v.regex(/^(\*|[a-z0-9][a-z0-9-]*)$/, "must be the name of a namespace, or *"))),
      v.check((names) => !names.includes("*", 1), "* means every namespace, and counts only as the first entry"),
    ),
    [],
  ),
  controllerClusterRole: roleName,
  serverClusterRole: roleName,
  removeManagedByLabelOnDeletion: v.optional(v.boolean(), false),
  openshift: v.optional(v.boolean(), false),
  instanceNamespaces: globs,
  managedNamespaces: globs,
});

export type Options = v.InferOutput<typeof options>;
