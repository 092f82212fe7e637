// The floor for a cold start: it hashes the token and parses the review.
import { createHash } from "node:crypto";

export async function handler({ rawPath, body }) {
  const allowed = createHash("sha256").update(rawPath.split("/")[3]).digest("hex") === process.env.TOKEN_HASH;
  const { apiVersion, kind, request } = JSON.parse(body);
  return { statusCode: 200, body: JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed } }) };
}
