import { isRecord, type Manifest } from "./object.ts";

/** A Secret's values, both as stored and decoded. Any other object has none. */
export function secretValues(object: Manifest | null | undefined): string[] {
  if (object?.kind !== "Secret") return [];
  const valuesOf = (data: unknown): string[] => (isRecord(data) ? Object.values(data).map(String) : []);
  const decoded = (value: string): string => Buffer.from(value, "base64").toString().trim();
  const stored = valuesOf(object.data);
  return [...stored, ...stored.map(decoded), ...valuesOf(object.stringData)];
}

export function hasSecretValues(object: Manifest | null): boolean {
  return secretValues(object).length > 0;
}
