import type { KubeObject, Labels } from "../kube/object.ts";
import type { LabelSelector } from "../kube/selector.ts";

export interface ListOptions {
  /** Default: every namespace. */
  readonly namespace?: string;
  readonly selector?: LabelSelector;
  /** Leaves out everything but `metadata`, which is much cheaper. */
  readonly metadataOnly?: boolean;
}

/**
 * A policy's read-only view of its cluster. It reads only resources that the policy declares.
 * A read that fails throws: `undefined` and `[]` always mean that the server said so, or that the resource is not
 * installed.
 */
export interface Cluster {
  readonly name: string;
  readonly labels: Labels;
  /** When this pass or review began. */
  readonly now: Date;
  get(resource: string, name: string, namespace?: string): Promise<KubeObject | undefined>;
  list(resource: string, options?: ListOptions): Promise<readonly KubeObject[]>;
  /** The metadata of the namespaces that this pass covers: all, or one where a `perNamespace` sync works on one. */
  namespaces(): Promise<readonly KubeObject[]>;
}

/** A resource whose changes may change a policy's answer. A policy may read whatever it wakes on. */
export type Wake =
  | string
  | {
      readonly resource: string;
      /** A change matters only to objects in its own namespace. */
      readonly sameNamespace?: boolean;
    };

/** One statement of the IAM policy of the function that runs this policy's code. */
export interface IamStatement {
  readonly Effect: "Allow" | "Deny";
  readonly Action: string | readonly string[];
  readonly Resource: unknown;
  readonly Condition?: unknown;
}

export type Awaitable<T> = T | Promise<T>;
