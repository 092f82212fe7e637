import { appliesTo } from "../config/deployment.ts";
import { withoutTokens } from "../kube/errors.ts";
import { isRecord } from "../kube/object.ts";
import { apiVersionOf } from "../kube/resource.ts";
import type { AdmissionRequest } from "../policy/guard.ts";
import type { Report, Reporter } from "../report.ts";
import { type Court, type Judgement, judge } from "./judge.ts";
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

/** Asks every guard that covers the request. One denial denies, and the caller is told them all. */
export async function validate(
  guards: readonly RoutedGuard[],
  request: AdmissionRequest,
  court: Court,
  report: Reporter,
): Promise<AdmissionResponse> {
  const covering = guards.filter(
    ({ placed, rules }) => covers(placed.policy, rules, request) && appliesTo(placed, court.cluster),
  );
  const verdicts = await Promise.all(
    covering.map(async ({ placed }) => {
      const judgement = await judge(placed, request, court);
      report(reportOf(judgement, placed.policy.name, request, court));
      return judgement.verdict;
    }),
  );
  const denials = verdicts.filter((verdict) => !verdict.allowed);
  const warnings = verdicts.flatMap((verdict) => verdict.warnings ?? []).map(asWarning);
  const annotations = verdicts.flatMap((verdict) => Object.entries(verdict.auditAnnotations ?? {}));
  const [first] = denials;
  return {
    uid: request.uid,
    allowed: first === undefined,
    status: first && { code: first.code, reason: first.reason, message: denials.map(({ why }) => why).join("; ") },
    warnings: warnings.length > 0 ? warnings : undefined,
    auditAnnotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
  };
}
