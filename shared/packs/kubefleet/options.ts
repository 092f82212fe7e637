import * as v from "valibot";

const names = v.optional(v.array(v.pipe(v.string(), v.nonEmpty("must not be empty"))), []);

export const options = v.strictObject({
  allowedUsers: names,
  allowedGroups: names,
  memberClusterApi: v.optional(v.picklist(["v1beta1", "v1alpha1"]), "v1beta1"),
  strict: v.optional(v.boolean(), false),
  protectLabels: v.optional(v.boolean(), false),
});

export type Options = v.InferOutput<typeof options>;
