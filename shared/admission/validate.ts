import { appliesTo } from "../config/deployment.ts";
import { withoutTokens } from "../kube/errors.ts";
import { isRecord } from "../kube/object.ts";
import { apiVersionOf } from "../kube/resource.ts";
import type { Awaitable } from "../policy/cluster.ts";
import type { AdmissionRequest, Verdict } from "../policy/guard.ts";
import type { Report, Reporter } from "../report.ts";
import { type Court, isAllowedAtOnce, type Judgement, judge } from "./judge.ts";
import { containingNamespace, covers } from "./matching.ts";
import type { AdmissionResponse } from "./review.ts";
import type { RoutedGuard } from "./routes.ts";

/** The API server drops a warning that holds a control character. */
export function asWarning(text: string): string {
  return text.replace(/\p{Cc}+/gu, " ");
}

/** A guard's own words may quote the Secret that it judged, so they go to the caller but not to the log. */
function loggable({ type, message }: Judgement, { object, oldObject }: AdmissionRequest): string {
  const secrets = [object, oldObject].filter((one) => one?.kind === "Secret");
  const values = secrets.flatMap((secret) =>
    [secret?.data, secret?.stringData].flatMap((data) => (isRecord(data) ? Object.values(data) : [])),
  );
  if (values.length === 0 || type === "audited") return withoutTokens(message);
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
  const warnings = verdicts.flatMap((verdict) => verdict.warnings ?? []).map(asWarning);
  const annotations = verdicts.flatMap((verdict) => Object.entries(verdict.auditAnnotations ?? {}));
  const [first] = denials;
  return {
    uid,
    allowed: first === undefined,
    status: first && { code: first.code, reason: first.reason, message: denials.map(({ why }) => why).join("; ") },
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
  function reported(judgement: Judgement, policy: string): Verdict {
    if (!omitAllows || judgement.type !== "allowed") report(reportOf(judgement, policy, request, court));
    return judgement.verdict;
  }
  const pending: Promise<Verdict>[] = [];
  for (const { placed, rules } of guards) {
    if (!covers(placed.policy, rules, request) || !appliesTo(placed, court.cluster)) continue;
    const judgement = judge(placed, request, court);
    // A plain allow adds nothing to the response.
    if (isAllowedAtOnce(judgement)) reported(judgement, placed.policy.name);
    else pending.push(Promise.resolve(judgement).then((given) => reported(given, placed.policy.name)));
  }
  if (pending.length === 0) return { uid: request.uid, allowed: true };
  return Promise.all(pending).then((verdicts) => responseTo(request, verdicts));
}
