import * as v from "valibot";

/** The `aws` section: what the stack is built with. */
export const awsSchema = v.strictObject({
  sweepMinutes: v.optional(v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(60)), 5),
});

export type AwsConfig = v.InferOutput<typeof awsSchema>;
