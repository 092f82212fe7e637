import { withoutTokens } from "../kube/errors.ts";
import type { KubeObject } from "../kube/object.ts";
import { secretValues } from "../kube/secrets.ts";
import { observed, type Reader } from "../kube/view.ts";
import { messageOf } from "../mistake.ts";

const SHORT_VALUE = 6;

function blank(text: string, value: string): string {
  if (value.length >= SHORT_VALUE) return text.replaceAll(value, "<secret>");
  // Blanking a short value inside other words would spell it out.
  const word = new RegExp(`(?<![\\p{L}\\d])${value.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")}(?![\\p{L}\\d])`, "gu");
  return text.replace(word, "<secret>");
}

/**
 * Blanks the values of each Secret that a policy was given or has read. It is for the policy's own words only: in the
 * engine's, a gap would tell a value.
 */
export class Redactor {
  readonly #seen: Set<readonly KubeObject[]>;

  constructor(given: readonly KubeObject[]) {
    this.#seen = new Set([given]);
  }

  /** The reader to give the policy. */
  watch(reader: Reader): Reader {
    return observed(reader, (objects) => this.#seen.add(objects));
  }

  text(words: string): string {
    const values = new Set([...this.#seen].flat().flatMap(secretValues));
    return [...values]
      .filter((value) => value !== "" && words.includes(value))
      .sort((a, b) => b.length - a.length)
      .reduce(blank, withoutTokens(words));
  }

  /** An error that quotes nothing is left as it is, since its class tells the engine what went wrong. */
  error(error: unknown): unknown {
    const message = this.text(messageOf(error));
    return message === messageOf(error) ? error : new Error(message);
  }
}
