import { DeleteObjectsCommand, paginateListObjectsV2, S3Client } from "@aws-sdk/client-s3";
import { blockedBy, hold } from "belay";

// The bucket and the prefix come from here and from the Namespace's name, never from anything that a tenant can edit.
const BUCKET = "team-scratch";
const s3 = new S3Client({});

/** Empties s3://team-scratch/<cluster>/<namespace>/ when a Namespace labelled example.com/scratch goes. */
export default hold({
  name: "scratch-space",
  match: {
    resources: ["v1/namespaces"],
    selector: { matchExpressions: [{ key: "example.com/scratch", operator: "Exists" }] },
  },
  waits: "until its Pods are gone and its S3 prefix is empty",
  wakeOn: ["v1/pods"],
  iam: [
    { Effect: "Allow", Action: "s3:ListBucket", Resource: `arn:aws:s3:::${BUCKET}` },
    { Effect: "Allow", Action: "s3:DeleteObject", Resource: `arn:aws:s3:::${BUCKET}/*` },
  ],

  async blockers(namespace, cluster) {
    const pods = await cluster.list("v1/pods", { namespace: namespace.metadata.name, metadataOnly: true });
    return pods.map((pod) => blockedBy("v1/pods", pod, "may still write to the prefix"));
  },

  async cleanup(namespace, { cluster, signal }) {
    const where = { Bucket: BUCKET, Prefix: `${cluster.name}/${namespace.metadata.name}/` };
    for await (const { Contents = [] } of paginateListObjectsV2({ client: s3 }, where, { abortSignal: signal })) {
      if (Contents.length === 0) continue;
      const batch = { Bucket: BUCKET, Delete: { Objects: Contents.map(({ Key }) => ({ Key })), Quiet: true } };
      const { Errors = [] } = await s3.send(new DeleteObjectsCommand(batch), { abortSignal: signal });
      // S3 answers 200 even where it deleted nothing.
      if (Errors.length > 0) throw new Error(`${Errors.length} objects were not deleted: ${Errors[0]?.Code}`);
    }
  },
});
