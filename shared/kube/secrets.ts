import { isRecord, type Manifest } from "./object.ts";

export const SECRETS = "v1/secrets";

function textsIn(data: unknown): string[] {
  return isRecord(data) ? Object.values(data).filter((value) => typeof value === "string") : [];
}

export function hasSecretValues(object: Manifest | null): boolean {
  if (object?.kind !== "Secret") return false;
  return [object.data, object.stringData].some((data) => isRecord(data) && Object.keys(data).length > 0);
}

/** A stored Secret's values, both as they are and decoded. Any other object has none. */
export function secretValues(object: Manifest): string[] {
  if (object.kind !== "Secret") return [];
  return textsIn(object.data).flatMap((value) => [value, Buffer.from(value, "base64").toString().trim()]);
}
