import { isRecord, type Manifest } from "../../shared/kube/object.ts";
import type { SourceDocument } from "../config/documents.ts";
import { manifestIn } from "../config/entries.ts";

const STRING_MAPS = ["labels", "annotations"];

function withoutNulls(value: unknown, parent = ""): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutNulls(item));
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).filter(([, child]) => child !== null || STRING_MAPS.includes(parent));
  return Object.fromEntries(fields.map(([key, child]) => [key, withoutNulls(child ?? "", key)]));
}

/** A manifest as the API server would decode it: a field that a template left empty is absent, and such a label is "". */
export function decoded(document: SourceDocument): Manifest {
  return manifestIn({ ...document, value: withoutNulls(document.value) });
}
