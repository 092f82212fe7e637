import { parseResource, type Resource } from "./resource.ts";

/** Kubernetes stores no object under any other name, and such a name could change a path. */
export function isPathSegment(name: string): boolean {
  return name !== "" && name !== "." && name !== ".." && !/[/%]|\p{Surrogate}/u.test(name);
}

function segment(name: string): string {
  if (!isPathSegment(name)) throw new Error(`${JSON.stringify(name)} cannot be the name of a Kubernetes object`);
  return encodeURIComponent(name);
}

export function groupPath({ group, version }: Pick<Resource, "group" | "version">): string {
  return group ? `/apis/${segment(group)}/${segment(version)}` : `/api/${segment(version)}`;
}

export function collectionPath(resource: string, namespace?: string): string {
  const parsed = parseResource(resource);
  return `${groupPath(parsed)}${namespace ? `/namespaces/${segment(namespace)}` : ""}/${parsed.plural}`;
}

export function objectPath(resource: string, name: string, namespace?: string): string {
  return `${collectionPath(resource, namespace)}/${segment(name)}`;
}
