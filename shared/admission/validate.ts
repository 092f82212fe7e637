import { allOf, andThen } from "../awaitable.ts";
import { appliesTo } from "../config/deployment.ts";
import { withoutTokens } from "../kube/errors.ts";
import { isRecord, type Manifest } from "../kube/object.ts";
import { apiVersionOf } from "../kube/resource.ts";
import type { Awaitable } from "../policy/cluster.ts";
import type { AdmissionRequest, Verdict } from "../policy/guard.ts";
import type { Report, Reporter } from "../report.ts";
import { type Court, type Judgement, judge } from "./judge.ts";
import { containingNamespace, covers } from "./matching.ts";
import type { AdmissionResponse } from "./review.ts";
import type { RoutedGuard } from "./routes.ts";

/** The API server drops a warning that holds a control character. */
export function asWarning(text: string): string {
  return text.replace(/\p{Cc}+/gu, " ");
}

function holdsSecrets(object: Manifest | null): boolean {
  if (object?.kind !== "Secret") return false;
  return [object.data, object.stringData].some((data) => isRecord(data) && Object.keys(data).length > 0);
}

/** A guard's own words may quote the Secret that it judged, so they go to the caller but not to the log. */
function loggable({ type, message }: Judgement, { object, oldObject }: AdmissionRequest): string {
  if (type === "audited" || !(holdsSecrets(object) || holdsSecrets(oldObject))) return withoutTokens(message);
  return type === "excepted" ? message.replace(/\): .*/s, ")") : `${type} (a message about a Secret is not logged)`;
}

function reportOf(judgement: Judgement, policy: string, request: AdmissionRequest, court: Court): Report {
  const { resource, subResource, name } = request;
  return {
    type: judgement.type,
    cluster: court.cluster.name,
    policy,
    message: loggable(judgement, request),
    requestUid: request.uid,
    user: request.userInfo.username,
    operation: request.operation,
    dryRun: request.dryRun,
    object: {
      resource: `${apiVersionOf(resource)}/${resource.resource}${subResource && `/${subResource}`}`,
      namespace: containingNamespace(request) || undefined,
      name,
    },
  };
}

function responseTo({ uid }: AdmissionRequest, verdicts: readonly Verdict[]): AdmissionResponse {
  const denials = verdicts.filter((verdict) => !verdict.allowed);
  const [first] = denials;
  const response = first
    ? {
        uid,
        allowed: false,
        status: { code: first.code, reason: first.reason, message: denials.map(({ why }) => why).join("; ") },
      }
    : { uid, allowed: true };
  if (!verdicts.some(({ warnings, auditAnnotations }) => warnings || auditAnnotations)) return response;
  const warnings = verdicts.flatMap((verdict) => verdict.warnings ?? []).map(asWarning);
  const annotations = verdicts.flatMap((verdict) => Object.entries(verdict.auditAnnotations ?? {}));
  return {
    ...response,
    warnings: warnings.length > 0 ? warnings : undefined,
    auditAnnotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
  };
}

/** Asks every guard that covers the request. One denial denies, and the caller is told them all. */
export function validate(
  guards: readonly RoutedGuard[],
  request: AdmissionRequest,
  court: Court,
  { report, omitAllows }: { readonly report: Reporter; readonly omitAllows?: boolean },
): Awaitable<AdmissionResponse> {
  const verdicts: Awaitable<Verdict>[] = [];
  for (const { placed, rules } of guards) {
    if (!covers(placed.policy, rules, request) || !appliesTo(placed, court.cluster)) continue;
    verdicts.push(
      andThen(judge(placed, request, court), (judgement) => {
        if (!omitAllows || judgement.type !== "allowed")
          report(reportOf(judgement, placed.policy.name, request, court));
        return judgement.verdict;
      }),
    );
  }
  return andThen(allOf(verdicts), (given) => responseTo(request, given));
}
