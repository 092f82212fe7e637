import * as v from "valibot";
import type { ApiRequest, ApiResponse } from "./transport.ts";

const statusSchema = v.object({
  message: v.optional(v.string(), ""),
  reason: v.optional(v.string(), ""),
  details: v.nullish(
    v.object({
      name: v.optional(v.string()),
      causes: v.optional(v.array(v.object({ reason: v.optional(v.string()), field: v.optional(v.string()) })), []),
    }),
    {},
  ),
});

/** The API server quotes a failing webhook's URL, and Belay's holds a token. */
export function withoutTokens(text: string): string {
  return text.replace(/(\/clusters\/[^/\s"]+\/)[^/\s"]+(?=\/(validate|mutate))/g, "$1<token>");
}

/** The API server answered, and not with success. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly status: number;
  /** The Status's reason, then those of its causes. */
  readonly reasons: readonly string[];
  /** The object that the Status is about. A 404 without one says nothing about any object. */
  readonly objectName: string | undefined;
  readonly immutable: boolean;
  readonly retryAfterSeconds: number | undefined;

  constructor(request: Pick<ApiRequest, "method" | "path">, response: ApiResponse) {
    const status = v.safeParse(statusSchema, response.body);
    const { message, reason, details } = status.success ? status.output : v.parse(statusSchema, {});
    // A refusal of a Secret's content may quote it.
    const mayQuoteSecret = request.method !== "GET" && /\/secrets(\/|$)/.test(request.path);
    const fields = details.causes.flatMap(({ field }) => field ?? []);
    const said = mayQuoteSecret ? [reason, ...fields].join(" ") : withoutTokens(message).slice(0, 1000);
    super(`${request.method} ${request.path}: ${response.status} ${said}`.trimEnd());
    this.status = response.status;
    this.reasons = [reason, ...details.causes.flatMap((cause) => cause.reason ?? [])];
    this.objectName = details.name;
    this.immutable = response.status === 422 && /is immutable|cannot change/.test(message);
    this.retryAfterSeconds = response.retryAfterSeconds;
  }
}

/** No answer came: the network, TLS, the credentials or the deadline. */
export class Unreachable extends Error {
  override readonly name = "Unreachable";
}

/** The object changed, appeared or went between a read and the write that relied on it. Read again. */
export class Conflict extends Error {
  override readonly name = "Conflict";
}

/** A refusal that the same request would get again. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && [400, 403, 404, 405, 413, 415, 422].includes(error.status);
}
